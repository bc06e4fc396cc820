"""A judge gets an image as an image, or gives no verdict."""

import json

import pytest

from goldgate import load_suite, run_suite
from support.model_server import PROTOCOLS, ModelServer

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADU"
    "lEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
URL = f"data:image/png;base64,{PNG}"
PASS = {"reason": "It is a dot.", "verdict": "pass"}


def message(part):
    return [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, part]}]


def judged(project, input, *answers, protocol="openai"):
    case = {"input": input, "expected": {"rubric": "It names what is shown."}}
    with ModelServer(*answers, PASS) as server:
        source = "def answer(input):\n    return 'A dot.'\n"
        project.suite([case], source, judge=server.settings(protocol))
        return run_suite(load_suite(project.folder)).cases[0].trials[0], server.requests


@pytest.mark.parametrize(
    "input",
    [
        message({"type": "image_url", "image_url": {"url": URL}}),
        message({"type": "input_image", "image_url": URL}),
        message(
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
        ),
        message({"inline_data": {"mime_type": "image/png", "data": PNG}}),
        {"question": "What is it?", "photo": PNG},
        f"What is ![this]({URL})?",
    ],
    ids=["openai", "responses", "anthropic", "gemini", "bare", "markdown"],
)
def test_an_image_is_sent_as_one_at_each_asking(project, input):
    trial, requests = judged(project, input, "no verdict")
    assert trial.passed and len(requests) == 2
    for request in requests:
        assert {"type": "image_url", "image_url": {"url": URL}} in request.last
        assert json.dumps(request.body).count(PNG) == 1 and "[image 1]" in request.last[0]["text"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_gets_the_image_outside_its_text(project, protocol):
    _, [request] = judged(project, URL, protocol=protocol)
    text = request.last if protocol == "ollama" else request.last[0]["text"]
    assert PNG in json.dumps(request.body) and PNG not in text


@pytest.mark.parametrize(
    "part",
    [
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0x"}},
        {"type": "input_image", "file_id": "file-1"},
    ],
    ids=lambda part: part["type"],
)
def test_what_a_judge_cannot_be_shown_leaves_the_trial_ungraded(project, part):
    trial, requests = judged(project, message(part))
    assert (trial.score, requests) == (None, []) and "cannot be shown" in trial.error
