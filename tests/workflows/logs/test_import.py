"""`golden import --from logs`: every kind of log, bad ones too, and the way to a gated suite."""

import json
import random
import re
from difflib import SequenceMatcher
from itertools import combinations

import pytest

from goldgate.errors import InputError
from goldgate.suite.suite import load_suite
from goldgate.workflows.logs.importing import LogOptions, import_logs
from support.cases import cases_in, snapshot
from support.project import shared

QUESTION, ANSWER = "Where is order A-17?", "It left Leeds on 3 May."
USER, REPLY = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}


PROPOSALS = ".goldgate/cases.jsonl.proposals.jsonl"


def talk(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[at % 2], "content": t} for at, t in enumerate(texts)]}


def using(tool, question, result="ok", arguments=None):
    call = {"id": "c", "function": {"name": tool, "arguments": json.dumps(arguments or {})}}
    steps = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]
    return {"messages": [{"role": "user", "content": question}, *steps, REPLY]}


def imported(project, log, name="log.jsonl", **options):
    """The account of the import, and the rows that it proposed."""
    if isinstance(log, list):
        log = project.jsonl(name, log)
    elif isinstance(log, str | bytes):
        log = project.write(name, log)
    result = import_logs(log, project / "cases.jsonl", None, LogOptions(**options))
    lines = (project / PROPOSALS).read_text().splitlines()
    return result, [json.loads(line) for line in lines]


def test_a_log_alone_becomes_a_gated_suite_in_three_commands(project):
    answers = {QUESTION: ANSWER, "Can I pay by invoice?": "Only as a registered business."}
    project.jsonl("log.jsonl", [talk(*pair) for pair in answers.items()])
    project.write("bot.py", f"def answer(question):\n    return {answers!r}[question]\n")
    command = ["golden", "import", "log.jsonl", "--from", "logs", "--agent", "bot.py:answer"]
    assert "2 cases for golden.jsonl" in project.run(*command).out
    assert "there are no cases" in project.run("run").err
    assert project.run("golden", "review", "--approve", "log-*").code == 0
    assert project.run("baseline", "update").code == 0
    assert project.run("run").code == 0
    project.write("bot.py", "def answer(question):\n    return question\n")
    report = project.json("run")
    assert (report["verdict"], report["counts"]["failed"]) == ("fail", 2)


def test_with_no_agent_the_new_suite_cannot_pass(project):
    project.jsonl("log.jsonl", [talk(QUESTION, ANSWER)])
    written = project.json("golden", "import", "logs", "log.jsonl")["files"]
    assert written == ["goldgate.yaml", "golden_agent.py"]
    project.run("golden", "review", "--approve", "*")
    assert project.run("run").code == 3


def observation(id, kind, **fields):
    return {"id": id, "traceId": "t", "type": kind, "name": id, "startTime": "2025-01-01"} | fields


RESPONSE = {"choices": [{"message": REPLY, "finish_reason": "stop"}]}
SPAN = {"gen_ai.input.messages": json.dumps([USER]), "gen_ai.output.messages": json.dumps([REPLY])}
STEPS = [("user", QUESTION), ("agent", ANSWER)]


@pytest.mark.parametrize(
    "records",
    [
        [{"messages": [{"role": "system", "content": "Be brief."}, USER, REPLY]}],
        [[USER, REPLY]],
        [
            {
                "conversations": [
                    {"from": "human", "value": QUESTION},
                    {"from": "gpt", "value": ANSWER},
                ]
            }
        ],
        [{"history": [[QUESTION, ANSWER]]}],
        [{"turns": [{"user": QUESTION, "assistant": ANSWER}]}],
        [{"messages": [USER], "response": RESPONSE}],
        [{"request": {"model": "m", "messages": [USER]}, "response": {"body": RESPONSE}}],
        [{"request": {"model": "m", "input": QUESTION}, "response": {"output": [REPLY]}}],
        [{"prompt": QUESTION, "completion": ANSWER}],
        [{"data": [{"Question": QUESTION, "Answer": ANSWER}]}],
        [USER | {"session_id": 1}, REPLY | {"session_id": 1}],
        [{"sender": "customer", "text": QUESTION}, {"sender": "bot", "text": ANSWER}],
        [{"span_id": "1", "name": "chat", "attributes": SPAN}],
        [{"input": QUESTION, "trace": [{"span_id": "1", "name": "chat", "attributes": SPAN}]}],
        [observation("chat", "GENERATION", input=[USER], output=ANSWER)],
        [observation("f", "SPAN", input={"args": [QUESTION], "kwargs": {}}, output=ANSWER)],
        [
            {
                "id": "t",
                "input": json.dumps(QUESTION),
                "output": json.dumps(ANSWER),
                "observations": ["o"],
            }
        ],
        [
            {
                "id": "r",
                "run_type": "chain",
                "inputs": {"question": QUESTION},
                "outputs": {"answer": ANSWER},
            }
        ],
        [{"steps": [{"step_id": 1, "source": who, "message": text} for who, text in STEPS]}],
    ],
)
def test_each_shape_of_log_gives_the_same_case(project, records):
    result, (case,) = imported(project, records)
    assert (case["input"], case["expected"]) == (QUESTION, {"must_mention": ["Leeds", "May"]})
    assert case["golden_review"]["logged"]["output"] == ANSWER
    assert result.bad_records == 0


def test_files_of_every_format_in_a_folder(project):
    project.write("logs/a.json", json.dumps([talk("Who are you?", "A bot.")], indent=2))
    project.write("logs/b.csv", "Question;Answer\nIs the café open?;Yes\n".encode("cp1252"))
    rows = "thread_id,role,content\n1,user,Hello there\n2,user,Goodbye\n1,assistant,Hi\n"
    project.write("logs/more/c.csv", rows.encode("utf-16"))
    _, cases = imported(project, project / "logs")
    assert [(case["input"], case["expected"]) for case in cases] == [
        ("Who are you?", {"answers": ["A bot"]}),
        ("Is the café open?", {"answers": ["Yes"]}),
        ("Hello there", {"answers": ["Hi"]}),
        ("Goodbye", {"regex": r"(?#write a real check)\S"}),
    ]


def test_fields_of_other_names_are_named(project):
    log = [{"event": {"said": QUESTION}, "got": ANSWER}]
    with pytest.raises(InputError, match=r"its fields are: event, got\n.*--column input=NAME"):
        imported(project, log)
    _, (case,) = imported(project, log, columns={"input": "event.said", "output": "got"})
    assert (case["input"], case["golden_review"]["logged"]["output"]) == (QUESTION, ANSWER)


def test_the_spans_of_traces_may_be_mixed_and_a_failed_one_is_an_error_case(project):
    def run(id, trace, kind, **fields):
        return {"id": id, "trace_id": trace, "name": id, "run_type": kind} | fields

    _, cases = imported(
        project,
        [
            run("a", "1", "chain", inputs={"input": QUESTION}, outputs={"output": ANSWER}),
            run("b", "2", "chain", inputs={"input": "Crash, please"}, error="KeyError(1)"),
            run("track", "1", "tool", parent_run_id="a", inputs={"order": "A-17", "page": 2}),
        ],
    )
    assert cases[0]["expected"]["tools"] == [{"name": "track", "arguments": {"order": "A-17"}}]
    assert cases[1]["category"] == "error_case"
    assert cases[1]["golden_review"]["logged"]["error"] == "KeyError(1)"


def test_a_case_keeps_its_context_as_messages_or_as_turns(project):
    log = using("track", QUESTION, '{"at": "Leeds"}')
    log["messages"] += using("cancel", "Then cancel it.")["messages"]
    _, (case, first) = imported(project, [log])
    assert [each["role"] for each in case["input"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert case["input"][2] == {
        "role": "tool",
        "tool_call_id": "call_1",
        "content": '{"at": "Leeds"}',
    }
    assert (case["expected"]["tools"], first["expected"]["tools"]) == (["cancel"], ["track"])
    listed = project.suite(dataset="cases.jsonl").run("golden", "review").out
    assert re.search(
        r"earlier +2 messages\n +tool .*\n +assistant .*\n +user +Then cancel it", listed
    )
    (project / PROPOSALS).unlink()
    _, (case, _) = imported(project, [log], turns=True)
    assert [turn["input"] for turn in case["turns"]] == [QUESTION, "Then cancel it."]
    assert case["turns"][1]["expected"]["tools"] == ["cancel"]


def test_rows_of_one_session_are_each_others_context(project):
    rows = [(1, QUESTION, ANSWER), (2, "Hello", "Hi"), (1, "And when will it come?", "Today.")]
    _, cases = imported(project, [{"session_id": s, "input": q, "output": a} for s, q, a in rows])
    assert cases[1]["input"] == [USER, REPLY, {"role": "user", "content": "And when will it come?"}]


SESSION = [QUESTION, ANSWER, "And when will it come?", "Today."]


@pytest.mark.parametrize(
    "times",
    [
        [1, 2, 3, 4],
        ["9", "9", "10", "10"],
        ["1/2/2025 9:59 AM", "1/2/2025 11:00 AM", "1/2/2025 12:01 PM", "1/2/2025 1:00 PM"],
        [f"2025-01-01T{time}" for time in ("12:00+02:00", "10:01Z", "10:02:00.5Z", "10:03")],
    ],
)
@pytest.mark.parametrize("layout", ["messages", "one record", "pairs"])
@pytest.mark.parametrize("step", [1, -1])
def test_questions_and_answers_are_paired_by_time(project, times, layout, step):
    messages = talk(*SESSION)["messages"]
    timed = [each | {"created_at": time} for each, time in zip(messages, times, strict=True)]
    if layout == "messages":
        log = [each | {"session_id": 1} for each in timed[::step]]
    elif layout == "one record":
        log = [{"messages": timed[::step]}]
    else:
        log = [
            {"session_id": 1, "input": SESSION[at], "output": SESSION[at + 1], "ts": times[at]}
            for at in (0, 2)[::step]
        ]
    last = imported(project, log)[1][-1]
    assert (last["input"], last["golden_review"]["logged"]["output"]) == (messages[:3], "Today.")


def test_a_conversation_may_pass_midnight_on_dates_that_could_be_read_two_ways(project):
    times = ["31/01/2025 23:58", "31/01/2025 23:59", "01/02/2025 00:01", "01/02/2025 00:02"]
    messages = talk(*SESSION)["messages"]
    log = [each | {"chat_id": 1, "time": time} for each, time in zip(messages, times, strict=True)]
    assert imported(project, log[::-1])[1][0]["input"] == messages[:3]


def test_the_order_of_the_file_decides_between_equal_times(project):
    rows = ["2,bot,Today.,20", "2,user,When?,20", f"1,bot,{ANSWER},10", f"1,user,{QUESTION},10"]
    log = "\n".join(["chat_id,sender,text,at", *rows])
    _, cases = imported(project, log, "log.csv", columns={"time": "at"})
    pairs = [(case["input"], case["golden_review"]["logged"]["output"]) for case in cases]
    assert pairs == [(QUESTION, ANSWER), ("When?", "Today.")]


@pytest.mark.parametrize(
    ("result", "category"), [('{"success": false}', "error_case"), ('{"error": null}', None)]
)
def test_a_tool_fails_in_a_log_as_it_does_in_a_run(project, result, category):
    _, (case,) = imported(project, [using("pay", QUESTION, result)])
    assert case.get("category") == category


def test_near_duplicates_merge_but_other_meanings_do_not(project):
    same = [
        "I want to cancel order 17",
        "i want to cancel order 93412!",
        "I wnat to cancel order 5",
    ]
    template = "Answer the customer's question in a friendly way, and keep it short. " * 5
    log = [talk(text, "Done.") for text in [*same, "I don't want to cancel order 17"]]
    log += [
        talk(template + text, "No.")
        for text in ("Do you ship to Peru?", "Is the blue one waterproof?")
    ]
    log += [talk("Hi", asked, "yes", "Good.") for asked in ("Economy class?", "Shall I refund it?")]
    result, cases = imported(project, log)
    assert [case["golden_review"]["logged"].get("conversations", 1) for case in cases] == [
        3,
        *[1] * 5,
    ]
    assert (result.conversations, result.distinct, result.traffic_share) == (8, 6, 1)


def test_a_large_log_merges_near_duplicates_and_is_written_whole(project):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklm", k=6)) for _ in range(2000)]
    questions = [" ".join(chance.choices(words, k=10)) for _ in range(2200)]
    log = [talk(text, "Yes") for text in [*questions, *(f"{q} please" for q in questions[::20])]]
    result, cases = imported(project, log)
    assert (result.conversations, len(cases)) == (2310, 2200)


def test_a_sample_has_errors_and_rare_tools_first_and_can_be_repeated(project):
    topics = ["opening hours", "the price of delivery", "gift cards", "who owns this shop"]
    log = [talk(f"Tell me about {topic}", "Gladly.") for topic in topics + topics[:1] * 13]
    log += [using("search", "Find red shoes"), using("erase", "Forget me")]
    log.append(using("pay", "Charge my account", "Error: declined"))
    result, cases = imported(project, log, sample=4)
    assert [case["expected"].get("tools") for case in cases] == [
        ["pay"],
        ["search"],
        ["erase"],
        None,
    ]
    assert (cases[3]["input"], result.traffic_share) == ("Tell me about opening hours", 17 / 20)
    again, _ = imported(project, log, sample=4)
    assert (again.cases, again.already_there) == (0, 4)
    assert imported(project, log, sample=1)[0].tools_without_case == ["erase", "search"]


def test_a_bad_line_is_counted_and_named(project):
    good = [
        json.dumps(talk(text, "Sí"), ensure_ascii=False).encode() for text in ("One", "Another")
    ]
    deep = b'{"input": ' + b"[" * 900 + b"]" * 900 + b"}"
    bad = [b'{"messages": [{"ro', b"7", b'{"level": "info"}', b'{"input": "\xff"}', deep]
    bad += [b'{"messages": [{"role": "assistant", "content": "Hi"}]}', b'{"messages": [3]}']
    result, cases = imported(project, b"\n".join([b'tent": "cut"}]}', good[0], *bad, b"", good[1]]))
    assert [case["input"] for case in cases] == ["One", "Another"]
    assert (result.bad_records, [each.line for each in result.bad]) == (8, [1, 3, 4, 5, 6, 7, 8, 9])


def test_what_would_make_an_unusable_case_is_refused(project):
    result, cases = imported(project, [talk("Long " * 900_000, "Yes"), talk("Short", "Yes")])
    assert (len(cases), result.bad[0].why) == (1, "it would make a case of over 4 MiB")
    with pytest.raises(InputError, match="--column session=NAME"):
        imported(project, [USER | {"ticket": n} for n in range(300)])


def test_an_array_that_is_cut_short_gives_what_it_has(project):
    log = [talk(f"{text} " * 100_000, "Yes") for text in ("first", "second", "third")]
    result, cases = imported(project, json.dumps(log, indent=1)[:-50], "log.json")
    assert (len(cases), result.bad_records) == (2, 1)
    assert "cut short" in result.bad[0].why


def test_nothing_personal_reaches_the_file(project):
    secrets = ["kim@example.org", "+44 20 7946 0958", "4111 1111 1111 1111", "sk-" + "a1" * 12]
    text = " and ".join(secrets)
    log = using("save", f"Keep {text}", json.dumps({"note": text}), {"email": secrets[0]})
    log["messages"] += using("save", f"Again {text}", f"Error: {text}")["messages"][:-1]
    log["messages"].append({"role": "assistant", "content": f"Kept {text}"})
    result, (case,) = imported(project, [log])
    for part in ("kim", "7946", "4111", "a1a1"):
        assert part not in json.dumps(case)
    assert case["input"][-1]["content"] == "Again [email] and [phone] and [card] and [key]"
    assert result.masked.keys() == {"email", "phone", "card", "key"}


@pytest.mark.parametrize("name", ["golden.csv", "golden.yaml"])
def test_an_existing_suite_gets_cases_with_its_own_check(project, name):
    agents = {each: {"python": "agent.py:answer"} for each in ("shop", "bank")}
    project.suite(dataset=name, agent=None, agents=agents, match="equals")
    log = project.jsonl("log.jsonl", [talk("Hi", "Hello", QUESTION, ANSWER)])
    suite, before = load_suite(project.folder), snapshot(project)
    with pytest.raises(InputError, match="--agent with one of: shop, bank"):
        import_logs(log, None, suite, LogOptions())
    assert snapshot(project) == before
    import_logs(log, None, suite, LogOptions(agent="shop"))
    assert project.run("golden", "review", "--approve", "*").code == 0
    (case,) = cases_in(project / name)
    assert (case.agent, case.expected, case.input[-1]) == ("shop", {"equals": ANSWER}, USER)


@pytest.mark.parametrize(
    ("name", "question", "tools"),
    [
        ("logs/atif-openhands.json", "Create a file", ["str_replace_editor", "finish"]),
        ("logs/langfuse.json", "what's your name", []),
        ("logs/langsmith.jsonl", "Who are", ["get_database_schema", *["execute_sql_query"] * 2]),
        ("traces/jaeger-helm-3.json", "I need all the Helm", ["helm_list_releases"]),
        ("traces/tempo-helm.json", "list all helm releases", ["helm_list_releases"]),
        ("traces/otlp-genai-weather.json", "What is the weather in Paris?", ["get_weather"]),
        ("traces/otlp-openinference-rag.json", "what was meta's revenue", []),
        ("traces/spans-genai-pydantic-ai.json", "What's the weather like", ["get_weather"]),
    ],
)
def test_public_traces(project, name, question, tools):
    _, (case,) = imported(project, shared(f"formats/{name}"))
    asked = case["input"] if isinstance(case["input"], str) else case["input"][-1]["content"]
    assert asked.startswith(question)
    assert case["golden_review"]["logged"].get("tools", []) == tools


def test_a_sample_of_real_chats_has_no_near_duplicates(project):
    _, cases = imported(project, shared("data/conversations/carbonbot.jsonl"), sample=50)
    inputs = [
        each if isinstance(each := case["input"], list) else talk(each)["messages"]
        for case in cases
    ]
    assert len(cases) == 50
    for part in (slice(None), slice(-1, None)):
        texts = [" ".join(each["content"] for each in input[part]).lower() for input in inputs]
        assert max(SequenceMatcher(None, *pair).ratio() for pair in combinations(texts, 2)) < 0.8


def test_a_sample_of_an_agents_conversations_checks_every_tool(project):
    log = shared("data/conversations/tau-airline.jsonl")
    messages = [
        each for line in log.read_text().splitlines() for each in json.loads(line)["messages"]
    ]
    used = {call["function"]["name"] for each in messages for call in each.get("tool_calls") or ()}
    _, cases = imported(project, log, sample=20)
    checked = [call for case in cases for call in case["expected"].get("tools", ())]
    assert len(cases) == 20
    assert {call if isinstance(call, str) else call["name"] for call in checked} == used


def test_a_call_with_a_blank_name_gives_no_check_of_tools(project):
    _, [row] = imported(project, [using(" ", QUESTION)])
    assert [*row["expected"]] == ["must_mention"]


def test_a_log_in_utf16_is_refused_with_the_cause(project):
    project.suite([{"input": "hi", "expected": "hi"}])
    project.write("log.jsonl", ('{"input": "a b", "output": "c"}\n' * 3).encode("utf-16"))
    result = project.run("golden", "import", "--from", "logs", "log.jsonl")
    assert result.code == 2
    assert "not UTF-8" in result.err
