import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.grading import graded, prepared


@pytest.mark.parametrize(
    "reply",
    ["25", "-5", "−5", "-$5", "5.5", "0.5", ".5", "3,5", "5 million", "5, no, 6", "", "1/5"],
)
def test_a_number_that_only_looks_like_five_fails(reply):
    assert not graded(reply, number=5).passed


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("It is 5.", 5),
        ("5.0", 5),
        (5, 5),
        ("$1,200.00", 1200),
        ("1.200,50 €", 1200.5),
        ("1\u202f200", 1200),
        ("1.200.000", 1200000),
        ("₹1,20,000", 120000),
        ("0,125", 0.125),
        ("3-5", 5),
        ("It is 42[1][2].", 42),
        (r"$-\frac{1}{2}$", -0.5),
        ("1½ cups", 1.5),
        ("¼", 0.25),
        ("USD5", 5),
        ("10^3", 1000),
        ("five, but no one knows", 5),
        ("- 5", 5),
        ("x = -0.25", -0.25),
        ("**42**%", 42),
        ("\\boxed{42}", 42),
        ("1,2,3", 3),
        ("on 12/25/2024", 2024),
        ("1 1/2 cups", 1.5),
        ("6.02e23", 6.02e23),
        ("3 × 10^8", 3e8),
        ("8.7 million", 8_700_000),
        ("$40k", 40_000),
        ("5km", 5),
        ("12 litres of H2O", 12),
        ("５", 5),
        ("5 is the only one", 5),
        ("Seven.", 7),
        ("two thousand three hundred and twenty-one", 2321),
        ("minus four", -4),
        (r"There are \boxed{3} primes between 10 and 18.", 3),
        (r"Not \boxed{2} but $\\boxed{\\frac{1}{4}}$, of 8.", 0.25),
        (r"It is 12, so \boxed{C}", 12),
        ("<answer>3</answer> from 10 to 18", 3),
        ("**Final answer:** 42 apples\n\nThat is 6 times 7.", 42),
        ("Answer: 3 + 4 is\n7", 7),
        ("7{,}250", 7250),
        (r"7\,250", 7250),
        (r"\$7,\!250", 7250),
        ("7 250 €", 7250),
        ("-1 207 250,5", -1207250.5),
        ("in 2020 250 came", 250),
        ("7\n250", 250),
        ("3万元", 30000),
        ("1.5亿", 150_000_000),
        ("1億2千500万円", 125_000_000),
        ("3万5000", 35000),
        ("1억 2천만 원", 120_000_000),
        ("5千克", 5),
        ("12 m^2", 12),
        (r"$12\,\text{m}^{2}$", 12),
        ("12 m<sup>2</sup>", 12),
        ("9.8 m s^-2", 9.8),
        (r"3 \times 10^{3}", 3000),
        (r"3 \cdot 10^{-3}", 0.003),
        ("3 × 10⁻³", 0.003),
        ("10^{-2}", 0.01),
        ("2^{10}", 1024),
        (r"-\$64", -64),
        ("-**64**", -64),
        ("**2.5** million", 2_500_000),
        ("2.5\nmillion", 2_500_000),
        ("－5", -5),
        ("３．５", 3.5),
        ("42.", 42),
        ("[Answer]: 42", 42),
        ("2*3*4", 4),
        ("It is 42[1](https://example.org/7).", 42),
        ("It is 42[^1^].", 42),
        ("It is 42, [they say](https://example.org/7).", 42),
        ('{"say": "It is\\n42 \\u20ac"}', 42),
        ("12345678901234567890123456789012345", 12345678901234567890123456789012345),
    ],
)
def test_numbers_are_read_as_people_write_them(reply, number):
    assert graded(reply, number=number).passed


@pytest.mark.parametrize("reply", ["7{,}250", r"7\,250", "7 250 €", r"\boxed{7} of 250", "250万"])
def test_a_part_of_the_answer_or_a_number_after_it_fails(reply):
    assert not graded(reply, number=250).passed


def test_the_reason_says_that_the_number_was_marked():
    assert graded(r"\boxed{2} of 3", number=3).reason == "expected 3, but the marked number is 2"


def test_the_tolerance_includes_its_edge_whatever_floating_point_says():
    wanted = {"value": 1, "tolerance": 0.1}
    assert graded("1.1", number=wanted).passed
    reason = graded("1.11", number=wanted).reason
    assert reason == "expected 1 within 0.1, but the last number is 1.11"


def test_a_cell_gives_the_same_value_as_json():
    assert prepared(number="$1,200.00") == prepared(number=1200.0) == {"number": 1200}
    cell = '{"value": 2, "tolerance": 0.5}'
    assert prepared(number=cell) == {"number": {"value": 2, "tolerance": 0.5}}


@given(st.integers(-(10**12), 10**12))
def test_an_amount_of_money_is_itself_and_not_a_cent_more(cents):
    reply = f"Of 3 items, the total is ${cents / 100:,.2f}."
    assert graded(reply, number=cents / 100).passed
    assert not graded(reply, number=(cents + 1) / 100).passed


@given(st.text("0123456789.,-/ ek'$٣^{}万千⁻³\n"))
def test_no_run_of_digits_and_marks_crashes_the_check(reply):
    assert graded(reply, number=0.123456789123).reason.startswith("expected")
