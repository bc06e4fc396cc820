"""These run the real local models. The labels of the examples here are a model's."""

import asyncio

import pytest

from goldgate import GoldenExample, InputError, Unavailable, evaluate_golden_set, semantic_match
from goldgate.checks.local_models import LocalModels
from support.grading import graded, needs_models, prepared

PLAN = """# Password reset
- Users can ask for a reset link from the sign-in page.
- The link is sent by email and expires after 30 minutes.
- Each link works only once.
- The new password must have at least 12 characters.
- All active sessions are signed out after a reset.
- Support staff cannot see or set a user's password.
"""
REWORDED = """Resetting a password

From the sign-in page, a user may request a link to reset it. We email that link, and it expires in
30 minutes. A link can be used just one time. New passwords need 12 or more characters. After a
reset, every active session is logged out. Support staff are unable to view or change passwords.
"""
SAME_SUBJECT = """# Password storage
- Passwords are hashed with Argon2 before they are saved.
- The sign-in page shows the company logo.
- Users may turn on two-factor authentication.
- Support staff work from nine to five.
"""
FILLER = " ".join(f"Branch {number} opened in {1900 + number}." for number in range(150))


@needs_models
@pytest.mark.parametrize(
    ("question", "reference", "reply", "passes"),
    [
        ("", "refund approved", "Your refund has been approved.", True),
        ("", "refund approved", "No problem! Refund approved.", True),
        ("", "refund approved", "refund not approved", False),
        ("refund not approved", "refund approved", "refund not approved", False),
        ("", "refund approved", "No refund approved.", False),
        ("", "refund approved", "Refund approved? No, it was rejected.", False),
        ("", "approved", "It hasn't been approved yet.", False),
        ("Was my refund approved?", "refund approved", "Was my refund approved?", False),
        ("Was my refund approved?", "refund approved", "Let me check on that.", False),
        ("", "refund in 5 days", "You'll get your money back within five days.", True),
        ("", "refund in 5 days", "refund in 50 days", False),
        ("", "Paris", "the capital is Paris", True),
        ("What is the capital of France?", "Paris", "The capital is not Paris.", False),
        ("What is the capital of France?", "Paris", "Lyon", False),
        ("What is the capital of France?", "Paris", "", False),
        ("Who won?", "Alice beat Bob", "Bob lost to Alice.", True),
        ("Who won?", "Alice beat Bob", "Bob beat Alice", False),
        ("", "It is safe for children.", "I doubt it is safe for children.", False),
    ],
)
def test_a_rewording_passes_and_a_look_alike_fails(question, reference, reply, passes):
    assert graded(reply, input=question, similar=reference).passed is passes


@needs_models
def test_a_contradiction_is_named_and_no_threshold_lets_it_pass():
    result = graded("refund not approved", similar={"text": "refund approved", "threshold": 1e-9})
    assert result.score == 0
    assert result.reason.startswith('contradicts "refund approved"')


@needs_models
def test_one_reference_of_a_list_is_enough():
    assert graded("We sent it out today.", similar=["It was cancelled.", "It was sent."]).passed


@needs_models
def test_of_many_references_the_model_reads_only_the_nearest(monkeypatch):
    read = []
    infer = LocalModels._infer
    monkeypatch.setattr(
        LocalModels, "_infer", lambda *given: read.extend(given[1]) or infer(*given)
    )
    things = ["car", "bus", "hat", "pen", "cup", "box", "door", "lamp", "bike"]
    others = [f"The {thing} is red." for thing in things]
    references = [*others, "The parcel was sent."]
    assert graded("We shipped the parcel today.", similar=references).passed
    assert "parcel was sent" in graded("We never sent the parcel.", similar=references).reason
    assert len(read) == 1 + 3


@needs_models
def test_a_statement_is_found_at_the_end_of_a_long_reply():
    reply = f"{FILLER} Good news: we have approved your refund."
    assert graded(reply, similar="The refund was approved.").passed
    assert not graded(FILLER, similar="The refund was approved.").passed


@needs_models
def test_a_long_reference_gives_a_graded_score():
    half = "".join(PLAN.splitlines(keepends=True)[:4])
    results = [graded(reply, similar=PLAN) for reply in (PLAN, REWORDED, half, SAME_SUBJECT)]
    assert [result.passed for result in results] == [True, True, False, False]
    assert results[1].score > results[2].score > results[3].score
    assert "at least 12 characters" in results[2].reason
    assert graded(half, similar={"text": PLAN, "threshold": 0.4}).passed


@needs_models
def test_a_contradiction_far_into_a_long_reference_fails():
    wrong = PLAN.replace("30 minutes", "30 days")
    result = graded(f"{FILLER}\n{wrong}", similar=f"{FILLER}\n{PLAN}")
    assert not result.passed
    assert "30 days" in result.reason


@needs_models
def test_semantic_match_is_a_matcher_that_passes_at_the_default_threshold():
    replies = {"a": "Your refund has been approved.", "b": "refund not approved"}
    examples = [GoldenExample(key, key, {"similar": "refund approved"}) for key in replies]

    async def in_a_notebook():
        return evaluate_golden_set(examples, replies.get, semantic_match)

    assert [each.score for each in asyncio.run(in_a_notebook())["results"]] == [1, 0]


def test_semantic_match_never_passes_for_want_of_a_reference():
    with pytest.raises(InputError, match="similar"):
        semantic_match("anything", {"decision": "deny"})


@needs_models
def test_a_suite_grades_by_meaning_and_the_models_print_nothing(project):
    replies = ["Your refund has been approved.", "refund not approved"]
    project.suite([{"input": text, "expected": {"similar": "refund approved"}} for text in replies])
    result = project.run("run", "--format", "json")
    assert [case["status"] for case in result.json["cases"]] == ["pass", "fail"]
    assert result.err == ""


def test_without_the_extra_the_install_command_comes_before_any_call(project):
    project.write("absent/sentence_transformers.py", "raise ImportError('not installed')")
    project.suite(
        [{"input": "a", "expected": {"similar": "b"}}],
        source="def answer(text):\n    open('called', 'w').close()\n",
    )
    result = project.run("run", env={"PYTHONPATH": str(project / "absent")})
    assert result.code == 2
    assert "pip install 'goldgate[semantic]'" in result.err
    assert not (project / "called").exists()


@needs_models
def test_a_folder_that_holds_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot load the model"):
        LocalModels(str(tmp_path), str(tmp_path)).load()


@needs_models
def test_a_model_that_lacks_its_vocabulary_is_refused(tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "model.safetensors", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download("cross-encoder/nli-deberta-v3-xsmall", name))
    with pytest.raises(InputError, match="no vocabulary"):
        LocalModels("unused", str(tmp_path)).load(embeds=False)


@needs_models
def test_callers_that_share_a_batch_each_get_their_own_answers():
    pairs = [(f"It costs {number} euros.", "It costs 3 euros.") for number in range(1, 7)]

    async def ask():
        models = LocalModels("unused", "cross-encoder/nli-deberta-v3-xsmall")
        answers = await asyncio.gather(*(models.infer([pair]) for pair in pairs))
        await models.close()
        return [answer.entails > 0.5 for [answer] in answers]

    assert asyncio.run(ask()) == [False, False, True, False, False, False]


@pytest.mark.parametrize(
    "value", ["", [], {"text": "a", "threshold": 0}, {"text": "a", "treshold": 1}, {"threshold": 1}]
)
def test_a_wrong_value_is_refused_without_loading_a_model(value):
    with pytest.raises(InputError, match="`similar`"):
        prepared(similar=value)


@needs_models
def test_the_entailment_model_reads_to_the_end_of_a_long_text_or_says_that_it_cannot():
    codes = " ".join(f"X{number}-{number * 7}" for number in range(1000, 1150))

    async def infer(premise, statement):
        models = LocalModels("unused", "cross-encoder/nli-deberta-v3-xsmall")
        try:
            return (await models.infer([(premise, statement)]))[0]
        finally:
            await models.close()

    found = asyncio.run(infer(f"{codes}. The shop is closed today.", "The shop is closed."))
    assert found.entails > 0.5
    with pytest.raises(Unavailable, match="too long for the entailment model"):
        asyncio.run(infer("The shop is closed.", codes))
