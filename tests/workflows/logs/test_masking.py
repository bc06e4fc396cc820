"""What is masked in a logged text, and what only looks like it."""

import pytest

from goldgate.workflows.logs.masking import Masker


@pytest.mark.parametrize(
    ("mask", "secret"),
    [
        *(
            ("[email]", each)
            for each in [
                "a.b+c@mail.example.co.uk",
                "o'neil@example.org",
                "jörg@müller.example",
                "a%40example.org",
            ]
        ),
        *(
            ("[phone]", each)
            for each in [
                "+14155550132",
                "+1 (415) 555-0132",
                "(415) 555-0132",
                "415.555.0132",
                "1-800-555-0132",
                "020 7946 0958",
                "07700 900123",
                "01 23 45 67 89",
                "+49 30 901820",
                "030/9018200",
                "+33\u00a06\u00a012\u00a034\u00a056\u00a078",
                "415\u2013555\u20130132",
                "\uff10\uff19\uff10-1234-5678",
            ]
        ),
        *(
            ("[card]", each)
            for each in [
                "4111111111111111",
                "4111-1111-1111-1111",
                "3782 822463 10005",
                "1234 5678 9012 3456",
                "4111\u00a01111\u00a01111\u00a01111",
                "4111 - 1111 - 1111 - 1111",
            ]
        ),
        *(
            ("[key]", each)
            for each in [
                "sk-proj-" + "Ab1" * 9,
                "ghp_" + "x9" * 18,
                "AKIA" + "EXAMPLE1" * 2,
                "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
                "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----",
                "-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4\nMIIB\n-----END EC PRIVATE KEY-----",
            ]
        ),
    ],
)
@pytest.mark.parametrize(
    "sentence", ["{}", "It is {}.", "({}), thanks", "请用{}联系", r"one\n{}\ntwo"]
)
def test_it_is_masked(mask, secret, sentence):
    assert Masker().text(sentence.format(secret)) == sentence.format(mask)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("call me on 4155550132 today", "call me on [phone] today"),
        ("My password is hunter22.", "My password is [key]."),
        ('{"api_key": "abcDEFghi"}', '{"api_key": "[key]"}'),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer [key]"),
        ("https://kim:s3cretpw@db.example/x", "https://kim:[key]@db.example/x"),
        ("it says password: sunshine, is that right?", "it says password: [key], is that right?"),
        ("My password is sunshine and it fails", "My password is [key] and it fails"),
        ("my pin is 4821, the CVV 123", "my pin is [key], the CVV [key]"),
        ("Cookie: session=abc; theme=dark", "Cookie: [key]"),
        ("Pay DE89 3704 0044 0532 0130 00 today", "Pay [account] today"),
        ("to GB82WEST12345698765432.", "to [account]."),
        ("iban: de89370400440532013001", "iban: [account]"),
        (
            "It is 078-05-1120, passport no C01X00T47 aside",
            "It is [id-number], passport no [id-number] aside",
        ),
        ("My social security number is 078051120.", "My social security number is [id-number]."),
        ("born on 3rd May 1980 (DOB: 1980-05-03)", "born on [birth-date] (DOB: [birth-date])"),
        ("4111 1111 1111 1111 12/27", "[card] 12/27"),
        ("card no.4111111111111111, ph.415-555-0132x12", "card no.[card], ph.[phone]x12"),
        ("My phone is 4155550132 or 4155550133", "My phone is [phone]"),
        ("415-555-0132, order 12345678", "[phone], order 12345678"),
        ("Authorization: Basic a2ltOmh1bnRlcg==", "Authorization: Basic [key]"),
        ("Uid=kim;Pwd=Ab;c12345;Port=1", "Uid=kim;Pwd=[key];Port=1"),
        (r"sent {\"password\":  \"Hunter22\"}", r"sent {\"password\":  \"[key]\"}"),
    ],
)
def test_what_stands_beside_it_can_give_it_away(text, masked):
    assert Masker().text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Order 1234567890 of 2024-05-20 10:30:00, or 05.11.2024, cost $1,234,567.89",
        "At 1716200000000 flight HAT136 paid with credit_card_4421486, ticket 4111111111111112",
        "id 550e8400-e29b-41d4-a716-446655440000 from 192.168.100.200, pi is 3.1415926535897932",
        "My password is wrong, and the token: expired. See sk-learn-documentation-pages or @kim",
        "Spin 1234 times, pin it. Order 5678 is AB12 3456 7890 1234 56, born in May",
        "Call me on 2024-05-20 about 0.1234567 or 100 200 300",
    ],
)
def test_other_text_is_left(text):
    assert Masker().text(text) == text


def test_a_json_value_is_masked_by_its_keys_too():
    value = {"phone": 4155550132, "card": 4111111111111111, "password": "letmein", "key": "colour"}
    masked = {"phone": "[phone]", "card": "[card]", "password": "[key]", "key": "colour"}
    assert Masker().value({"kim@example.org": [value]}) == {"[email]": [masked]}


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ({"phone": {"number": 4155550132.0}}, {"phone": {"number": "[phone]"}}),
        (
            {"cvv": 123, "password": "abc", "n": 1.5},
            {"cvv": "[key]", "password": "[key]", "n": 1.5},
        ),
        (
            {"ssn": 78051120, "dateOfBirth": "1980-05-03", "payee_iban": "x", "card_pin": "12"},
            {"ssn": "[id-number]", "dateOfBirth": "[birth-date]", "payee_iban": "[account]"}
            | {"card_pin": "[key]"},
        ),
        (
            {"cookies": {"sid": "abc"}, "token_count": 123456},
            {"cookies": {"sid": "[key]"}, "token_count": 123456},
        ),
        ('{"card": 4111111111111112}', '{"card": "[card]"}'),
        ('{ "left":"as written" }', '{ "left":"as written" }'),
        ({"a@example.org": 1, "b@example.org": 2}, {"[email]": 1, "[email] 2": 2}),
    ],
)
def test_json_is_masked_however_it_is_written(value, masked):
    assert Masker().value(value) == masked


def test_json_of_any_depth_in_a_text_is_masked():
    assert "kim" not in Masker().value("[" * 900 + '"kim@example.org"' + "]" * 900)
