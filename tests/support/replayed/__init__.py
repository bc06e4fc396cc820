"""Real agents on real SDKs for the tests of replay, and a scripted model that drives them.

    with ModelServer(shop_model) as server:
        write_agent(project, "langgraph", replay=True)      # agent.py, shop.py and goldgate.yaml
        project.run("run", env=variables(server))

Each agent is a shop's assistant with the tools `order_status` and `refund`. Its prompt and its
tools' results are in `shop.json`, which it reads in every trial, so `change` takes effect at once.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.model_server import Say
from support.project import REPOSITORY

FOLDER = Path(__file__).parent
NODE_MODULES = REPOSITORY / ".tools" / "node" / "node_modules"
FRAMEWORKS = ("langgraph", "agents_sdk", "pydantic_ai", "anthropic", "node")
SHOP = {
    "prompt": "You help the customers of a shop.",
    "order_status": "shipped",
    "refund": "refunded",
    "shouts": False,
}
"""With `shouts`, the agent mishandles the model's last reply, and so fails with no new request."""


def shop_cases(count=32):
    """Every fourth case asks for a refund, and the others for an order's status."""
    cases = []
    for number in range(count):
        text, tool, word = f"Where is order A-{number}?", "order_status", "shipped"
        if number % 4 == 0:
            text, tool, word = f"Refund order A-{number}.", "refund", "refunded"
        expected = {"regex": f"A-{number} is {word}", "tools": [tool]}
        cases.append({"id": f"order-{number}", "input": text, "expected": expected})
    return cases


def shop_model(request):
    """Call the fitting tool, and then tell its result. A prompt that says `rude` gets no help."""
    sent = json.dumps(request.body)
    if "rude" in sent:
        return Say("Go away.")
    result = re.search(r"A-\d+ is [\w ]+", sent)
    if result:
        return Say(f"Order {result[0]}.")
    tool = "refund" if "Refund order" in sent else "order_status"
    return Say(calls=[(tool, {"order": re.search(r"A-\d+", sent)[0]})])


def variables(server, key="test-key-0123456789"):
    """Return the environment that sends every SDK to the server, with its telemetry off."""
    return {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "ANTHROPIC_BASE_URL": server.url,
        "OPENAI_API_KEY": key,
        "ANTHROPIC_API_KEY": key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }


def write_agent(project, framework, cases=None, **settings):
    """Write the agent of this framework and its suite, which runs 32 trials at once."""
    change(project, **SHOP)
    source = ""
    if framework == "node":
        if not (shutil.which("node") and (NODE_MODULES / "openai").is_dir()):
            pytest.skip("Node or its `openai` package is not here; .ci/run installs the package")
        project.write("agent.mjs", (FOLDER / "agent.mjs").read_bytes())
        (project / "node_modules").symlink_to(NODE_MODULES)
        settings = {"agent": {"command": ["node", "agent.mjs"]}} | settings
    else:
        project.write("shop.py", (FOLDER / "shop.py").read_bytes())
        source = (FOLDER / f"on_{framework}.py").read_text()
    return project.suite(cases or shop_cases(), source, **{"concurrency": 32} | settings)


def change(project, **changes):
    """Change the agent's prompt, a tool's result, or how it handles a reply."""
    file = project / "shop.json"
    shop = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps(shop | changes))
