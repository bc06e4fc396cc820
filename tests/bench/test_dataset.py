import hashlib
import random

import pytest

from goldgate import InputError
from goldgate.bench import load_dataset, run_benchmark
from support.project import shared
from support.tracker import CLASSES, HEADER, issue_rows, write_csv


def test_the_sample_is_balanced_and_the_same_in_any_row_order(tmp_path):
    rows = issue_rows(240)
    frame, metadata = load_dataset(write_csv(tmp_path / "a.csv", rows), "jira-sr")
    random.Random(0).shuffle(rows)
    shuffled, _ = load_dataset(write_csv(tmp_path / "b.csv", rows), "jira-sr")
    other_seed, _ = load_dataset(tmp_path / "b.csv", "jira-sr", seed=7)

    assert frame.priority.value_counts().to_dict() == dict.fromkeys(CLASSES, 50)
    assert frame.equals(shuffled)
    assert set(frame.id) != set(other_seed.id)
    assert metadata["ids"] == list(frame.id)
    assert metadata["class_distribution"] == dict.fromkeys(CLASSES, 60)
    assert metadata["sha256"] == hashlib.sha256((tmp_path / "a.csv").read_bytes()).hexdigest()


def test_the_sample_depends_on_sha256_alone_and_so_on_no_python_version(tmp_path):
    frame, _ = load_dataset(write_csv(tmp_path / "a.csv", issue_rows(40)), "jira-sr", 1)

    def lowest(ids):
        return min(ids, key=lambda name: hashlib.sha256(f"42:{name}".encode()).digest())

    assert set(frame.id) == {lowest(f"APP-{n}" for n in range(c, 40, 4)) for c in range(4)}


def test_rows_without_ids_are_sampled_the_same_in_any_order(tmp_path):
    rows = [row[1:] for row in issue_rows(40)]
    first, _ = load_dataset(write_csv(tmp_path / "a.csv", rows, HEADER[1:]), "jira-sr", 2)
    second, _ = load_dataset(write_csv(tmp_path / "b.csv", rows[::-1], HEADER[1:]), "jira-sr", 2)
    assert first.equals(second)


def test_jiras_own_export_is_read(tmp_path):
    points = "Custom field (Story Points)"
    header = ["Summary", "Issue key", "Issue id", "Priority", *["Comment"] * 300, "Description"]
    header += [points, points]
    text = 'First line,\n"quoted"\n\n' + "x" * 200_000
    rows = [
        [f"Title {n}", f"APP-{n}", 1000 + n, "Major", *["a\nb"] * 300, text, "", "3.0"]
        for n in range(10)
    ]
    path = write_csv(tmp_path / "jira.csv", [*rows[:5], header, *rows[5:]], header, delimiter=";")

    issues, metadata = load_dataset(path, "jira-sr")
    stories, _ = load_dataset(path, "tawos")

    assert sorted(issues.id) == [f"APP-{n}" for n in range(10)]
    assert set(issues.description) == {text}
    assert metadata["left_out"] == []
    assert set(stories.story_points) == {3}


@pytest.mark.parametrize(
    ("changes", "names", "classes"),
    [
        ({}, "Critical High Medium Low", "Critical High Medium Low"),
        ({}, "Blocker Critical Major MINOR trivial", "Critical Critical High Medium Low"),
        ({}, "Highest Lowest", "Critical Low"),
        ({"critical": "High", "P1": "critical"}, "Critical P1 Major", "High Critical High"),
    ],
)
def test_priority_names_are_mapped_by_a_table_that_can_be_changed(
    tmp_path, changes, names, classes
):
    rows = [[n, f"Title {n}", "", name, 1] for n, name in enumerate(names.split())]
    frame, _ = load_dataset(write_csv(tmp_path / "a.csv", rows), "jira-sr", priority_map=changes)
    assert list(frame.sort_values("id").priority) == classes.split()


def test_labels_are_read_as_people_and_spreadsheets_write_them(tmp_path):
    labels = [("Major.", "1.3E+01"), ("\uff2cow", "\uff18"), ("very\xa0 HIGH", "5e-1")]
    rows = [[n, "Title", "", *label] for n, label in enumerate(labels * 2)]
    path = write_csv(tmp_path / "a.csv", rows)
    _, issues = load_dataset(path, "jira-sr", priority_map={"Very High": "Critical"})
    _, stories = load_dataset(path, "tawos")
    assert issues["class_distribution"] == {"Critical": 2, "High": 2, "Medium": 0, "Low": 2}
    assert stories["class_distribution"] == {"0.5": 2, "8": 2, "13": 2}


def test_every_row_left_out_is_reported_and_a_small_class_is_not_padded(tmp_path):
    rows = [
        ["A-1", "Two\nlines", "", "Major", 1],
        ["A-2", "", "text", "Major", 1],
        ["A-3", "Title", "", "", 1],
        ["A-4", "Title", "", "P9", 1],
        ["A-1", "Zebra", "", "Minor", 1],
    ]
    frame, metadata = load_dataset(write_csv(tmp_path / "a.csv", rows), "jira-sr", 2)

    assert list(frame.id) == ["A-1"]
    assert [tuple(row.values()) for row in metadata["left_out"]] == [
        (4, "A-2", "no title"),
        (5, "A-3", "no priority"),
        (6, "A-4", "priority `P9` is not in the priority map"),
        (7, "A-1", "repeats the id of another row"),
    ]
    assert (metadata["rows"], metadata["usable"]) == (5, 1)
    assert metadata["short_classes"] == {"Critical": 0, "High": 1, "Medium": 0, "Low": 0}


def test_story_points_keep_their_true_values(tmp_path):
    cells = [*["1"] * 19, "4", "0,5", "40", "0", "2.5", "", "XL", "-1", "nan"]
    rows = [[f"A-{n}", "Title", "", "", cell] for n, cell in enumerate(cells)]
    frame, metadata = load_dataset(write_csv(tmp_path / "a.csv", rows), "tawos")
    assert list(frame.story_points) == [1, 1, 4, 0.5, 40, 0, 2.5]
    assert [row["id"] for row in metadata["left_out"]] == ["A-24", "A-25", "A-26", "A-27"]


@pytest.mark.parametrize(
    ("written", "ordered_by", "newest"),
    [
        ("{day:02}/Mar/24 1:05 PM", "creation date", [18, 19, 20]),
        ("2024-03-{day:02}T13:05:00.000+0100", "creation date", [18, 19, 20]),
        ("2024/03/{day:02} 13:05:00 +0100", "creation date", [18, 19, 20]),
        ("3/{day}/2024 13:05", "creation date", [18, 19, 20]),
        ("3/{day}/2024 01:05:00 PM", "creation date", [18, 19, 20]),
        ("{day}/03/2024", "creation date", [18, 19, 20]),
        ("Dec {day:02}, 2024", "creation date", [18, 19, 20]),
        ("{day}.03.24 13:05", "creation date", [18, 19, 20]),
        ("day {day}", "order in the file", [13, 12, 11]),
    ],
)
def test_stories_are_split_by_date_though_jira_exports_the_newest_first(
    tmp_path, written, ordered_by, newest
):
    rows = [[day, "Title", day, written.format(day=day)] for day in range(20, 10, -1)]
    header = ["Issue_Key", "Title", "Story_Point", "Creation_Date"]
    frame, metadata = load_dataset(write_csv(tmp_path / "a.csv", rows, header), "tawos")
    assert (metadata["ordered_by"], list(frame.story_points)) == (ordered_by, newest)


@pytest.mark.parametrize("form", ["2024-03-{}", "3/{}/2024 15:04"])
def test_a_story_without_a_date_is_left_out_and_the_rest_keep_their_order_in_time(tmp_path, form):
    rows = [[day, "Title", day, form.format(day)] for day in range(20, 10, -1)]
    rows.insert(1, [99, "Title", 99, "soon"])
    header = ["Key", "Title", "Points", "Created"]
    frame, metadata = load_dataset(write_csv(tmp_path / "a.csv", rows, header), "tawos")
    assert list(frame.story_points) == [18, 19, 20]
    assert metadata["left_out"] == [{"line": 3, "id": "99", "reason": "no readable creation date"}]
    assert (metadata["rows"], metadata["usable"]) == (11, 10)


def test_a_column_can_be_named(tmp_path):
    path = write_csv(tmp_path / "a.csv", [["Kaputt", "Major"]], ["Zusammenfassung", "Priorität"])
    frame, _ = load_dataset(
        path, "jira-sr", columns={"title": "Zusammenfassung", "priority": "Priorität"}
    )
    assert (frame.title[0], frame.priority[0]) == ("Kaputt", "High")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("Summary,Status\nA,Open\n", {}, r"a.csv:1: there is no column for `priority`"),
        ("Summary,Priority\n", {}, "0 usable rows"),
        ("Summary,Priority\nA,P1\n", {}, "(?s)`P1` is not in the priority map.*--map"),
        ("Summary,Priority\nA,Major\nB,Major,x\n", {}, "a.csv:3: .*3 cells"),
        ("Summary,Priority\nA,Major\n", {"n_per_class": 0}, "1 or more"),
        ("Summary,Priority\nA,Major\n", {"priority_map": {"Major": "Big"}}, "`Big`.* no class"),
        ("Summary,Priority\nA,Major\n", {"columns": {"titel": "Summary"}}, "mean `title`"),
        ("Summary,Priority\nA,Major\n", {"dataset_type": "jira"}, "mean `jira-sr`"),
        ("title,storypoint\nA,1\nB,2\n", {"dataset_type": "tawos"}, "at least 4"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, text, options, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "a.csv", **{"dataset_type": "jira-sr"} | options)


def test_apaches_issues_fall_into_the_published_classes():
    _, metadata = load_dataset(shared("data/priority/apache.csv"), "jira-sr")
    assert metadata["class_distribution"] == dict(zip(CLASSES, (370, 4324, 1537, 247), strict=True))


@pytest.mark.parametrize(
    ("name", "sizes", "mean", "median"),
    [
        ("mesos", (1007, 337), 1.4088, 1.2166),
        ("usergrid", (288, 98), 1.1922, 1.1531),
        ("springxd", (2114, 707), 2.0534, 1.7143),
        ("duracloud", (398, 135), 1.0015, 0.8222),
    ],
)
def test_the_mean_and_median_have_their_published_errors(tmp_path, name, sizes, mean, median):
    run = run_benchmark("estimation", shared(f"data/story-points/{name}.csv"), [], folder=tmp_path)
    errors = {baseline.name: round(baseline.metrics.mae, 4) for baseline in run.baselines}
    assert (run.sample.training, len(run.sample.ids)) == sizes
    assert (errors["mean"], errors["median"]) == (mean, median)


def test_stories_can_be_sampled_in_balance(tmp_path):
    rows = [[n, f"Title {n}", (1, 2, 2, 2, 4, 8)[n % 6]] for n in range(60)]
    path = write_csv(tmp_path / "a.csv", rows, ["Key", "Title", "Points"])
    frame, metadata = load_dataset(path, "tawos", n_per_class=6, balanced=True)
    assert metadata["class_counts"] == {"1": 6, "2": 6, "8": 6}
    assert (len(frame), metadata["training"]) == (18, 42)
