from support import surface


def test_no_public_name_is_dropped_by_accident():
    gone = set(surface.PROMISED.read_text().splitlines()) - surface.public_names()
    assert gone == set(), "if this is meant, put the upgrade step in CHANGELOG.md and `make docs`"


def test_nothing_is_public_by_accident():
    added = surface.public_names() - set(surface.PROMISED.read_text().splitlines())
    assert added == set(), "if these are meant for users, put them in the manual and `make docs`"


def test_the_generated_files_have_not_drifted_from_the_code():
    for path, text in surface.generated_files().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name}: run `make docs`"
