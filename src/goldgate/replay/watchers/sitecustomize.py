"""Python loads this before a command agent, which may run on any interpreter without goldgate.

It reports each host that the agent connects to, other than goldgate's own address, and in a replay
it ends the agent before the connection is made.
"""

import os
import sys
from importlib import import_module
from typing import Any

_watch = os.environ.get("GOLDGATE_WATCH", "").split(" ", 2)
_looked_up: "dict[str, str]" = {}


def _notice(event: str, arguments: Any) -> None:
    if event == "socket.getaddrinfo":
        _looked_up[str(arguments[1])] = os.fsdecode(arguments[0] or "")
    if event != "socket.connect":
        return
    own, mode, report = _watch
    address = arguments[1]
    if isinstance(address, tuple):
        if f"{address[0]}:{address[1]}" in own.split(","):
            return
        address = f"{_looked_up.get(str(address[1]), address[0])}:{address[1]}"
    with open(report, "a", encoding="utf-8") as file:  # noqa: PTH123
        file.write(f"{os.fsdecode(address)}\n")
    if mode == "replay":
        os._exit(1)


def _run_hidden_sitecustomize() -> None:
    """Import the interpreter's own module of this name, if it has one."""
    folder = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize" and len(_watch) == 3:
    sys.addaudithook(_notice)
    _run_hidden_sitecustomize()
