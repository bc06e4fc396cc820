"""No secret reaches a store, a baseline, a report or the terminal."""

import base64
import html
import json
import subprocess
import sys
from urllib.parse import quote, urlencode

import pytest

from goldgate.gate.scores import hashes_of
from goldgate.records import GoldenExample
from goldgate.system import redaction
from goldgate.system.files.json import encode_redacted

KEY = "sk-live-Zq81mVx0Lr5Tn3Bc7Yd2Hf9Jk4Wp6"
PEM = (
    "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"
    "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END KEY-----"
)
CASES = [{"id": "a", "input": "?", "expected": "x"}, {"id": "b", "input": "x", "expected": "x"}]


def everything(project, env=None):
    """All that a baseline update and a run print and write."""
    results = [
        project.run("baseline", "update", "--outputs", env=env),
        project.run("run", *(f"-or.{each}" for each in ("json", "html", "xml", "md")), env=env),
        project.run("report"),
    ]
    assert [result.code for result in results] == [0, 0, 0], results
    files = [path for path in project.folder.rglob("*") if path.is_file() and path.name != ".env"]
    kept = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    assert "[redacted]" in kept
    return kept + "".join(result.out + result.err for result in results)


def leaking(expression, head=""):
    body = f"return text if text == 'x' else {expression}"
    return f"import json, os\n{head}\ndef answer(text):\n    {body}\n"


@pytest.mark.parametrize("name", ["PGPASSWORD", "DB_PASS", "API_KEYS", "AUTH_HEADER"])
def test_a_variable_that_is_named_like_a_secret(project, name):
    project.suite(CASES, leaking(f"os.environ[{name!r}]"))
    assert KEY not in everything(project, {name: KEY})


@pytest.mark.parametrize("isolation", ["thread", "process"])
@pytest.mark.parametrize("file", [".env", "settings/.env"])
def test_a_key_that_the_agent_loads_at_import(project, isolation, file):
    project.write(file, f"SHOP_API_KEY={KEY}\n")
    head = f"import dotenv; dotenv.load_dotenv({file!r})"
    project.suite(CASES, leaking("os.environ['SHOP_API_KEY']", head), isolation=isolation)
    assert KEY not in everything(project)


@pytest.mark.parametrize(
    "shown", ["key", "repr(key)", "json.dumps({'key': key})", "{key: 1}", "int(key)"]
)
def test_a_key_of_several_lines_however_it_is_quoted(project, shown):
    project.suite(CASES, leaking(shown, "key = os.environ['PRIVATE_KEY']"))
    kept = everything(project, {"PRIVATE_KEY": PEM})
    assert not [line for line in PEM.splitlines()[1:3] if line in kept]


@pytest.mark.parametrize("secret", [KEY * 4, 'p@ss/w?rd &"sésame">>>', "moon42"])
def test_a_known_secret_is_masked_however_it_is_encoded(monkeypatch, secret):
    monkeypatch.setattr(redaction, "_known", redaction._Known())
    redaction.protect(secret)
    data = secret.encode()
    texts = [quote(secret), urlencode({"q": secret}), html.escape(secret), data.hex().upper()]
    texts += [data.hex(), json.dumps(json.dumps(secret)), json.dumps(secret).replace("/", r"\/")]
    texts.append(base64.encodebytes(data).decode())
    for user in (b"", b"a:", b"al:", b"kim:"):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            texts.append(encode(user + data + b"\n").decode())
    for text in texts:
        masked = json.loads(encode_redacted(text))
        assert redaction.MASK in masked
        assert len(masked.replace(redaction.MASK, "")) <= 10, masked


PRINTING = """
import base64, logging, os, subprocess, sys
import dotenv

dotenv.load_dotenv("settings/.env")
print("loaded", os.environ["LATE_KEY"])

def answer(text):
    key = os.environ["SHOP_KEY"]
    logging.warning("logged %s", base64.b64encode(f"kim:{key}".encode()))
    for letter in f"streamed {key}\\n":
        print(letter, end="", flush=True)
    subprocess.run(["echo", "echoed", key])
    os.write(2, b"found password=sunshine\\n")
    print("last words", end="", flush=True)
    return text
"""


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_what_an_agent_prints_is_masked(project, isolation):
    project.write("settings/.env", "LATE_KEY=starlight\n")
    project.suite(CASES[1:], PRINTING, isolation=isolation)
    result = project.run("run", env={"SHOP_KEY": "moonlight"})
    assert result.code == 0, result
    for said in ("loaded", "streamed", "echoed"):
        assert f"{said} [redacted]\n" in result.err
    assert "logged b'a2ltOm[redacted]A=='" in result.err
    assert result.err.endswith("found password=[redacted]\nlast words")


def test_a_key_in_a_reason_that_is_shortened(project):
    cases = [{"id": f"c{n}", "input": str(n), "expected": "x"} for n in range(0, 320, 7)]
    project.suite(
        [*cases, CASES[1]], leaking("'.' * int(text) + os.environ['API_KEY'] + '.' * 400")
    )
    assert KEY[8:18] not in everything(project, {"API_KEY": KEY})


def test_a_secret_that_is_an_ordinary_word_changes_no_case(project):
    cases = [
        {"id": "reset-password", "input": "my password", "expected": {"must_mention": ["password"]}}
    ]
    cases.append({"input": "a password", "expected": "wrong"})
    assert project.suite(cases).run("baseline", "update").code == 0
    in_ci = {"POSTGRES_PASSWORD": "password"}
    report = project.json("run", env=in_ci)
    assert (report["verdict"], report["cases"][0]["id"]) == ("pass", "reset-password")
    assert not any(report["baseline"][key] for key in ("added", "changed", "removed"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(*in_ci.popitem())
        command = [sys.executable, "-m", "pytest"]
        tested = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert "2 passed, 1 xfailed" in tested.stdout, tested.stdout


def test_env_file_is_read_under_the_real_environment(project):
    project.write(
        ".env",
        f'\ufeffexport GREETING="hello there"\r\nNAME=file\r\nTRIALS=2\r\nSHOP_TOKEN={KEY}\r\n',
    )
    source = "import os\nSAID = os.environ['GREETING']\n"
    source += "def answer(text):\n    return f\"{SAID} {os.environ['NAME']}\"\n"
    project.suite(
        [{"input": "?", "expected": "hello there real"}],
        source,
        env_file=".env",
        trials="${TRIALS}",
    )
    report = project.json("run", env={"NAME": "real"})
    assert (report["verdict"], len(report["cases"][0]["trials"])) == ("pass", 2)


def test_the_secrets_inside_variables_that_are_not_named_like_one(project):
    secrets = ["c2hvcCBrZXkgb25lIHR3bw==", "moonlight", "hook-of-the-shop", "0f1e2d3c4b5a69788796"]
    project.write(
        ".env",
        f"X_CONNECTION_STRING='AccountName=shop;AccountKey={secrets[0]}'\n"
        f"DB_DSN='host=db password={secrets[1]} dbname=shop'\n"
        f"SLACK_WEBHOOK_URL=https://chat.example/{secrets[2]}\n"
        f"SENTRY_DSN=https://{secrets[3]}@o1.sentry.example/42\n",
    )
    # The agent says each with nothing around it that would give it away.
    said = r"re.findall(r'[\w-]{9,}(?:==)?', open('.env').read())"
    project.suite(CASES, leaking(f"' '.join({said})", "import re"), env_file=".env")
    kept = everything(project)
    assert [secret for secret in secrets if secret in kept] == []
    assert "SLACK_WEBHOOK_URL" in kept


def test_secrets_in_a_diff_a_final_state_and_the_arguments_of_a_call(project):
    source = """
import goldgate

def answer(text):
    key = 'x9'.join(['Qw7rT2', 'Lp4sZ8', 'Vb3n'])
    call = goldgate.ToolCall('get', {'headers': {'Authorization': f'Bearer {key}A'}}, result='ok')
    diff = f'--- a/.env\\n+++ b/.env\\n@@ -0,0 +1 @@\\n+STRIPE_KEY={key}B\\n'
    return goldgate.Reply(text, [call], state={'api_key': key + 'C'}, diff=diff)
"""
    wrong = {"final_state": {"api_key": "other"}, "tools": [{"name": "get", "arguments": {"a": 1}}]}
    cases = [{"id": "a", "input": "?", "expected": wrong}]
    cases.append({"id": "b", "input": "x", "expected": {"tools": ["get"]}})
    project.suite(cases, source)
    assert "Lp4sZ8x9" not in everything(project)


def test_a_check_grades_the_secret_and_the_case_keeps_its_hashes(project):
    rows = [
        {"id": "same", "input": "password=sunshine", "expected": "password=sunshine"},
        {"id": "other", "input": "password=moonlight", "expected": "password=starlight"},
    ]
    report = project.suite(rows).json("run")
    cases = {case["id"]: case for case in report["cases"]}
    assert (cases["same"]["status"], cases["other"]["status"]) == ("pass", "fail")
    assert cases["other"]["trials"][0]["output"] == "password=[redacted]"
    true = GoldenExample("same", rows[0]["input"], {"equals": rows[0]["expected"]})
    assert cases["same"]["hashes"] == hashes_of(true)


def test_masked_text_alone_never_earns_a_pass_in_a_regrade(project):
    source = """
import goldgate

def answer(text):
    calls = [goldgate.ToolCall("log_in", {"password": "moonlight"})] if text == "a" else []
    return goldgate.Reply("done", calls, state={"api_key": "opensesame"})
"""
    project.write(
        "own.py", "def is_clean(case, reply, _):\n    return 'sesame' not in str(reply.state)\n"
    )
    rows = [
        {"id": "leaks", "input": "?", "expected": {"is_clean": True}},
        {"id": "unseen", "input": "!", "expected": "done"},
        {
            "id": "agrees",
            "input": "a",
            "expected": "done",
        },
        {"id": "hidden", "input": "b", "expected": {"final_state": {"api_key": "opensesame"}}},
    ]
    project.suite(rows, source, checks={"is_clean": "own:is_clean"})
    first = [case["status"] for case in project.json("run")["cases"]]
    assert first == ["fail", "pass", "pass", "pass"]
    again = [case["status"] for case in project.json("regrade")["cases"]]
    assert again == ["fail", "pass", "pass", "ungraded"]
