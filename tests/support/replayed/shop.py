"""The prompt and the tools that the Python agents share."""

import gc
import json
from pathlib import Path

# Each agent imports this first, in a short-lived worker. Collecting would only slow its imports.
gc.disable()


def setting(name):
    return json.loads(Path(__file__).with_name("shop.json").read_text())[name]


def order_status(order: str) -> str:
    """Look up an order."""
    return f"{order} is {setting('order_status')}"


def refund(order: str) -> str:
    """Refund an order."""
    return f"{order} is {setting('refund')}"


def finish(text):
    return text.upper() if setting("shouts") else text
