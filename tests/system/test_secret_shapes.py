"""A secret that nobody declared is masked by its shape or its name, and other text stays."""

import json
import random

import msgspec
import pytest

from goldgate.records import CheckResult, Document, Remark, ToolCall, Trial
from goldgate.system import redaction
from goldgate.system.files.json import encode, encode_redacted, redact_known_value
from goldgate.system.redaction import MASK, redact, redact_known

KEY = "Rb47kTz9Mq2Xc8Vn5Hd3Lw6Pj1Gs0"
BODY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUA"

# Each has `§` where its secret stands.
SECRETS = [
    ("DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=§;EndpointSuffix=x", KEY + "=="),
    ("Endpoint=sb://a.example/;SharedAccessKeyName=root;SharedAccessKey=§", KEY),
    ("Server=db;User Id=sa;Password=§;Encrypt=true", "Tr0ub4dor!"),
    ("Server=db;Uid=sa;Pwd=§;Initial Catalog=shop", "sunshine"),
    ("host=db user=app password=§ dbname=shop", "sunshine"),
    ("postgres://app:§@db:5432/shop", "sunshine"),
    ("jdbc:mysql://db/shop?user=app&password=§&ssl=true", "sunshine"),
    ("app:§@tcp(db:3306)/shop", "sunshine"),
    ("https://§@o1.ingest.sentry.example/42", "0123456789abcdef0123456789abcdef"),
    ("https://hooks.slack.com/services/T0000/B0000/§", KEY),
    ("https://discord.com/api/webhooks/1234567890/§", f"{KEY}-x_y"),
    ("https://api.telegram.org/§/getMe", f"bot123456:{KEY}"),
    ("https://a.example/f.png?sv=2022&sig=§&se=2030", KEY + "%3D"),
    ("https://a.example/f.png?X-Amz-Signature=§", "0123456789abcdef"),
    ("https://maps.example/api?q=rome&key=§", KEY),
    ("@@ -0,0 +1,2 @@\n+STRIPE_KEY=§\n+PORT=8000\n", KEY),
    ("-DB_PASS=§\n+DEBUG=1", "sunshine"),
    ('+export OPENAI_API_KEY="§"', "two words"),
    ("+    api_key = '§'", "abcdef"),
    ("client = Client(token='§')", KEY),
    ("database:\n  password: §\n  port: 5432", "sunshine"),
    ("**Password:** §", "hunter2!"),
    ("Your API key: §. Keep it safe.", KEY),
    ('{"clientSecret": "§", "n": 1}', "a b c d"),
    ("{'x-api-key': '§'}", "abcdef"),
    ('{"api_key": "§', "abcdef12"),
    ('[{"name": "DB_PASSWORD", "value": "§"}]', "sunshine"),
    ('{\n  "name": "DB_PASSWORD",\n  "value": "§"\n}', "sunshine"),
    ("[('Accept', 'text/html'), ('X-Api-Key', '§')]", "abcdef12"),
    ('{"api_keys": ["§", "none"]}', "abcdef12"),
    ('{"passwords": [\n  "none",\n  "§"\n]}', "hunter2!"),
    ("<password>§</password>", "sunshine"),
    ('curl -H "Authorization: Bearer §" https://a.example', "abc.def.ghi"),
    ("Authorization: Basic §", "Ym9iOnNlY3JldA=="),
    ("send it as bearer §.", KEY),
    ("Cookie: §\nHost: a.example", "session=abc123; theme=dark"),
    ("curl -u bob:§ https://a.example", "sunshine"),
    ("mysql --password § shop", "sunshine"),
    ("deploy --api-key=§ --fast", "sunshine"),
    ("the key is\n§, I think", f"sk-proj-{KEY}"),
    ("-§", f"ghp_{KEY}"),
    ("id §", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("got §", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl"),
    ("+§\n+next", f"-----BEGIN RSA PRIVATE KEY-----\n+{BODY}\n+-----END RSA PRIVATE KEY-----"),
    ("§\nand it was cut", f"-----BEGIN PRIVATE KEY-----\n{BODY}\n{BODY}"),
]
ORDINARY = [
    '{"required": ["password", "user_name"]}',
    "max_tokens=4096 token_count: 12345678 sort_key=created2024at",
    f'{{"next_page_token": "{KEY}", "idempotency_key": "{KEY}", "public_key": "{KEY}"}}',
    '{"key": "reports/2024/a1b2c3d4e5.csv", "token": "Hello", "monkey": "a1b2c3d4e5"}',
    '{"password": null, "has_password": "maybe", "secret": true, "api_key": ""}',
    '{"authorization": "approved", "cookie": "oatmeal", "credentials": "Doctorate"}',
    f'{{"type": "thinking", "signature": "{KEY}"}}',
    "To reset your password: click the link. The secret: practice",
    "The key: patience. The bearer of bad news needs basic training.",
    "Password: required",
    "case reset-password: broken",
    "def login(password: str, api_key: Optional[str] = None):",
    "connect(password=password, api_key=settings.api_key, secret=os.environ['A'])",
    'password = input("Password: ")\nif password == "": return',
    'print("Password: ", name, "!")',
    "api_key: ${OPENAI_API_KEY}\npassword: <your password>\nsecret: ********",
    "set api_key: OPENAI_API_KEY",
    "Authorization: Bearer $TOKEN",
    "Authorization: Bearer token",
    "PWD=/home/a1b2c3d4e5/shop PROJECT_KEY=SHOP2024AB EOS_TOKEN=endoftext",
    "task-0123456789abcdef0123 sk-learn-pipeline-for-beginners",
    "commit 0123456789abcdef0123456789abcdef01234567 by git@example.com",
    "https://a.example/blob/0123456789abcdef0123/hooks/pre_commit_checks.py?code=US",
    "ssh://git@a.example/shop docker run -u 1000:1000 app",
    "A key starts with -----BEGIN PRIVATE KEY----- and goes on.",
    "boarding_pass: AB1234, passed: true",
]


@pytest.mark.parametrize(("text", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_only_the_secret_is_masked_however_the_text_is_kept(text, secret):
    true, masked = text.replace("§", secret), text.replace("§", MASK)
    assert redact(true) == masked
    assert redact(masked) == masked
    assert json.loads(encode_redacted([true])) == [masked]
    assert json.loads(redact(json.dumps({"content": true}))) == {"content": masked}


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_stays(text):
    assert redact(text) == text
    assert redact(json.dumps(text)) == json.dumps(text)
    if text.startswith("{"):
        assert json.loads(encode_redacted(json.loads(text))) == json.loads(text)


def trial(**fields):
    return Trial(
        **{"output": "", "checks": []} | fields,
        number=1,
        score=0,
        passed=False,
        error=None,
        latency_s=0,
    )


def stored(record):
    return msgspec.json.decode(encode_redacted(record), type=type(record))


def test_a_value_is_masked_by_its_key_wherever_the_record_repeats_it():
    state = {"user": {"api_key": "opensesame", "pin_password": 123456, "max_tokens": 99999}}
    headers = [{"name": "X-Api-Key", "value": "letmein"}, {"name": "Accept", "value": "text/html"}]
    call = ToolCall("get", {"Authorization": f"Bearer {KEY}", "headers": headers})
    kept = stored(
        trial(
            output="I used opensesame.",
            state=state,
            tool_calls=[call],
            documents=[Document(f"https://a.example/a?sig={KEY[::-1]}")],
            checks=[CheckResult(0, reason=f"got '{KEY[:20]}...'")],
        )
    )
    assert kept.state == {"user": {"api_key": MASK, "pin_password": MASK, "max_tokens": 99999}}
    assert kept.tool_calls[0].arguments["Authorization"] == MASK
    assert [each["value"] for each in kept.tool_calls[0].arguments["headers"]] == [
        MASK,
        "text/html",
    ]
    assert (kept.output, kept.checks[0].reason) == (f"I used {MASK}.", f"got '{MASK}...'")
    assert kept.documents[0].id == f"https://a.example/a?sig={MASK}"


def test_a_header_in_a_list_of_pairs_is_masked():
    call = ToolCall("get", {"headers": [["X-Api-Key", "abcdef12"], ["Accept", "text/html"]]})
    [kept] = stored(trial(tool_calls=[call])).tool_calls
    assert kept.arguments == {"headers": [["X-Api-Key", MASK], ["Accept", "text/html"]]}


def test_masking_leaves_what_a_record_says_of_itself():
    kept = stored(trial(output="password=assistant", remarks=[Remark("assistant", "Hello")]))
    assert kept.remarks[0].role == "assistant"
    assert not kept.reports_tools

    class Changes(msgspec.Struct):
        __module__ = "goldgate.changes"
        by_case: dict[str, str]

    changes = Changes({"reset-password": "its input"})
    assert encode_redacted(changes) == encode(changes)


def test_what_is_hashed_or_judged_keeps_the_secrets_that_are_only_found():
    value = {"api_key": "opensesame", "text": "password=sunshine"}
    assert redact_known_value(value) == value
    assert redact_known(value["text"]) == value["text"]


def test_the_quick_look_misses_nothing_that_the_search_finds(monkeypatch):
    chance = random.Random(1)
    pieces = [text.replace("§", secret) for text, secret in SECRETS] + ORDINARY
    words = [word for piece in pieces for word in piece.replace("=", " = ").split()]
    names = [*redaction._SECRET_ENDINGS, *redaction._DOUBTFUL_WORDS, "cookie"]
    texts = [
        chance.choice(["", " ", "\n"]).join(chance.choices(words, k=chance.randint(1, 4)))
        for _ in range(3000)
    ]
    for name in names:
        for form in ("a_{}={}", "a_{}s: {}", "--a-{} {}", "<a_{}>{}", "a_{} => '{}'", "a_{}_ = {}"):
            texts.append(form.format(name, KEY))
    quick_look = redaction.may_hold_secret
    monkeypatch.setattr(redaction, "may_hold_secret", lambda text: True)
    with_secrets = [text for text in texts if redaction.secret_spans(text)]
    assert len(with_secrets) > 300
    assert [text for text in with_secrets if not quick_look(encode(text))] == []
    assert [text for text in with_secrets if not quick_look(text.encode())] == []
