"""Why a model stopped, in each provider's words, and what that means for its reply."""

from enum import Enum, auto
from typing import Any

from goldgate.traces.values import as_dict, as_text, first, word


class Ending(Enum):
    UNSTATED = auto()
    NORMAL = auto()
    """The model chose to stop, either with its answer or to ask for tools."""
    CUT_OFF = auto()
    """The model reached a limit on its tokens."""
    WITHHELD = auto()
    """A filter, a pause or an abort stopped the reply, so what there is of it is no answer."""
    BROKEN = auto()
    """The provider failed in the middle of the reply."""
    UNKNOWN = auto()


_ASKS_FOR_TOOLS = {"toolcall", "toolcalls", "tooluse", "functioncall"}
_BAD_CALL = {"malformedfunctioncall", "malformedtooluse", "unexpectedtoolcall", "toomanytoolcalls"}
_ENDINGS = {
    Ending.NORMAL: {
        *("stop", "endturn", "stopsequence", "eos", "eostoken", "end", "complete", "completed"),
        *("finished", "done", "success", *_ASKS_FOR_TOOLS),
    },
    Ending.CUT_OFF: {
        *("length", "modellength", "maxtokens", "maxoutputtokens", "incomplete"),
        "modelcontextwindowexceeded",
    },
    Ending.WITHHELD: {
        *("contentfilter", "contentfiltered", "functioncallfilter", "guardrailintervened"),
        *("refusal", "safety", "recitation", "blocklist", "prohibitedcontent", "spii"),
        *("schemaenforcementfailed", "pauseturn", "compaction", "suspended"),
        *("abort", "cancelled", "canceled", "interrupted", *_BAD_CALL),
    },
    Ending.BROKEN: {"error", "failed", "aborted", "insufficientsystemresource", "servertimeout"},
}
_ENDING_OF = {name: ending for ending, names in _ENDINGS.items() for name in names}
_REASON_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_STILL_RUNNING = {"inprogress", "queued", "streaming"}


def ending_of(finish: str) -> Ending:
    if not finish:
        return Ending.UNSTATED
    return _ENDING_OF.get(_name(finish), Ending.UNKNOWN)


def finish_of(fields: dict[str, Any]) -> str:
    """Return the word for how a message, a choice or a response ended, or "" if it has none."""
    # Logs use these two names for labels of their own too, so only a known word counts.
    status = as_text(first(fields, "status", "state"))
    if word(status) in _STILL_RUNNING or ending_of(status) in (Ending.WITHHELD, Ending.BROKEN):
        return status
    if status == "incomplete":
        return as_text(as_dict(fields.get("incomplete_details")).get("reason")) or status
    if fields.get("done") is False and isinstance(fields.get("message"), dict):
        return "length"  # Ollama leaves `done` false where it stops a model that repeats itself.
    return as_text(first(fields, *_REASON_FIELDS))


def is_cut_off(finish: str) -> bool:
    return ending_of(finish) is Ending.CUT_OFF


def wants_tools(finish: str) -> bool:
    return _name(finish) in _ASKS_FOR_TOOLS or _name(finish) in _BAD_CALL


def _name(finish: str) -> str:
    # Gemini adds its own word after a colon, and Python writes an enum after its class's name.
    return word(finish.partition(":")[0].rpartition(".")[2])
