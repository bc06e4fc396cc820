import os
from types import SimpleNamespace

from goldgate import Document, Reply, ToolCall


def shop():
    orders = {"first": "paid"}
    yield SimpleNamespace(orders=orders, state=lambda: dict(orders))


def customer(user, messages):
    return user["facts"]["order"] if "Which" in messages[-1]["content"] else None


def answer(text, context):
    if text not in context.env.orders:
        terms = Document("terms.md", "Orders can be cancelled.")
        return Reply("Which order?", tool_calls=[], documents=[terms])
    if os.environ.get("BROKEN"):
        return Reply("Cancelled.", [ToolCall("cancel", {"order": text}, error="locked")])
    context.env.orders[text] = "cancelled"
    return Reply("Cancelled.", [ToolCall("cancel", {"order": text}, result="ok")])
