"""The viewer's server. It listens on loopback, and answers only whoever has its link."""

import asyncio
import io
import os
import secrets
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from aiohttp import web
from markupsafe import escape

from goldgate.errors import InputError
from goldgate.reports import html
from goldgate.reports.page import Code, Page
from goldgate.reports.wording import printable
from goldgate.system.files.json import encode
from goldgate.system.files.text import MAX_LINE
from goldgate.workflows.golden.review import current_person
from goldgate.workflows.viewer import review, trials
from goldgate.workflows.viewer.project import Done, Missing, Project, Request
from goldgate.workflows.viewer.views import DATA, MENU, VIEWS, View

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_Action = Callable[[Project, Any], Done]
_Body = TypeVar("_Body")
_ACTIONS: dict[str, tuple[type[Request], _Action]] = {
    "/api/decide": (review.Decide, review.decide),
    "/api/reopen": (review.OnCase, review.reopen),
    "/api/edit": (review.Edit, review.edit),
    "/api/start": (trials.OnTrial, trials.start_case),
    "/api/try": (trials.NewCase, trials.try_case),
    "/api/add": (trials.NewCase, trials.add_case),
    "/api/mark": (trials.Mark, trials.mark),
}
_SCRIPTS = ("acts.js", "editor.js", "review.js", "trials.js", "viewer.js")
_MOST_UNDOS = 1000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Undo(msgspec.Struct):
    undo: str
    """This is the key that the answer to the act had."""


def serve(project: Project, port: int, run: str | None, on_ready: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_ready` gets the link, which opens `run` if one is given."""
    if run:
        project.file_of(run)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise InputError(cause, "give another --port, or none for a free one") from error
    viewer = _Viewer(project, listener.getsockname()[1])
    if run:
        first = viewer.address("/run", id=run)
    elif project.runs():
        first = viewer.address("/")
    else:
        first = viewer.address("/review")

    async def listen() -> None:
        runner = web.AppRunner(viewer.application(), access_log=None, shutdown_timeout=5)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://127.0.0.1:{viewer.port}{first}")
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    with listener:
        asyncio.run(listen())


class _Viewer:
    def __init__(self, project: Project, port: int) -> None:
        self.project = project
        self.port = port
        # In each address, and in no cookie, which a browser would send to other ports too.
        self._token = secrets.token_urlsafe(24)
        self._undos: dict[str, Callable[[], object]] = {}
        self._person = ""
        with suppress(InputError):
            self._person = current_person(project.place.project)

    def address(self, path: str, **query: str) -> str:
        return f"{path}?{urlencode({**query, 'token': self._token})}"

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_LINE)
        application.add_routes(web.get(path, self._show) for path in VIEWS)
        application.add_routes(web.post(path, self._act) for path in _ACTIONS)
        application.add_routes(web.get(path, self._data) for path in DATA)
        application.add_routes([web.post("/api/undo", self._undo)])
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        ports = [f":{self.port}"]
        if self.port == 80:
            ports.append("")
        if host not in [name + port for name in ("127.0.0.1", "localhost") for port in ports]:
            raise web.HTTPForbidden(text="This server answers only to its own address.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="This server answers only to its own pages.")
        token = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(text="Use the whole link that `goldgate view --serve` printed.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _show(self, request: web.Request) -> web.Response:
        body, status = await asyncio.to_thread(self._page, request.path, dict(request.query))
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")

    def _page(self, path: str, query: dict[str, str]) -> tuple[bytes, int]:
        try:
            return self._written(VIEWS[path](self.project, query), path), 200
        except (InputError, OSError) as error:
            page = Page(title="This cannot be shown", data=None, blocks=[Code(str(error))])
            return self._written(View(page), path), _status(error)

    def _written(self, view: View, path: str) -> bytes:
        # The addresses go in as markup, since a page masks the token in any text.
        site = html.Site(
            menu=[(text, escape(self.address(each)), each == path) for each, text in MENU.items()],
            run_address=lambda run: escape(self.address("/run", id=run)),
            style=_asset("viewer.css"),
            script="\n".join(_asset(name) for name in _SCRIPTS),
            data={"person": printable(self._person), **view.data},
        )
        stream = io.BytesIO()
        html.write(view.page, stream, site)
        return stream.getvalue()

    async def _data(self, request: web.Request) -> web.Response:
        return await _answer(partial(DATA[request.path], self.project, dict(request.query)))

    async def _act(self, request: web.Request) -> web.Response:
        kind, action = _ACTIONS[request.path]
        body = await request.read()

        def act() -> Any:
            done = action(self.project, _decoded(body, kind))
            if done.undo is None:
                return done.answer
            key = secrets.token_urlsafe(12)
            self._undos[key] = done.undo
            for old in list(self._undos)[:-_MOST_UNDOS]:
                self._undos.pop(old, None)
            return done.answer | {"undo": key}

        return await _answer(act)

    async def _undo(self, request: web.Request) -> web.Response:
        body = await request.read()

        def undo() -> Any:
            take_back = self._undos.pop(_decoded(body, _Undo).undo, None)
            if take_back is None:
                raise InputError("this cannot be undone any more", "change the case itself")
            take_back()
            return {}

        return await _answer(undo)


def _decoded(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"nothing was saved: {error}") from error


async def _answer(work: Callable[[], Any]) -> web.Response:
    status = 200
    try:
        answer = await asyncio.to_thread(work)
    except (InputError, OSError) as error:
        answer = {"error": printable(str(error))}
        status = _status(error)
    return web.Response(body=encode(answer), status=status, content_type="application/json")


def _status(error: Exception) -> int:
    if isinstance(error, Missing):
        return 404
    if isinstance(error, InputError):
        return 400
    return 500


def _asset(name: str) -> str:
    return files("goldgate.workflows.viewer").joinpath("assets", name).read_text(encoding="utf-8")
