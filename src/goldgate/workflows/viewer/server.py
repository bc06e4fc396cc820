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
from typing import Any
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from goldgate.errors import InputError
from goldgate.reports import html
from goldgate.reports.page import Code, Page
from goldgate.reports.wording import printable
from goldgate.system.files.json import encode
from goldgate.system.files.text import MAX_LINE
from goldgate.workflows.golden.review import current_person
from goldgate.workflows.viewer import review
from goldgate.workflows.viewer.project import Missing, Project
from goldgate.workflows.viewer.views import MENU, VIEWS, View, whole_case

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_Action = Callable[[Project, Any], Any]
_ACTIONS: dict[str, tuple[type[review.Request], _Action]] = {
    "/api/decide": (review.Decide, review.decide),
    "/api/edit": (review.Edit, review.edit),
    "/api/add": (review.AddTrial, review.add),
    "/api/mark": (review.Mark, review.mark),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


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
    start = "/" if project.runs() else "/review"
    first = viewer.address("/run", id=run) if run else viewer.address(start)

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
        self._person = ""
        with suppress(InputError):
            self._person = current_person(project.place.project)

    def address(self, path: str, **query: str) -> str:
        return f"{path}?{urlencode({**query, 'token': self._token})}"

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], client_max_size=MAX_LINE)
        application.add_routes(web.get(path, self._show) for path in VIEWS)
        application.add_routes(web.post(path, self._act) for path in _ACTIONS)
        application.add_routes([web.get("/api/case", self._case)])
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        ports = [f":{self.port}", *[""] * (self.port == 80)]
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
        site = html.Site(
            menu=[(text, self.address(each), each == path) for each, text in MENU.items()],
            run_address=lambda run: self.address("/run", id=run),
            style=_asset("viewer.css"),
            script="\n".join(map(_asset, ("review.js", "trials.js", "viewer.js"))),
            data={"person": printable(self._person), **view.data},
        )
        stream = io.BytesIO()
        html.write(view.page, stream, site)
        return stream.getvalue()

    async def _case(self, request: web.Request) -> web.Response:
        return await _answer(partial(whole_case, self.project, dict(request.query)))

    async def _act(self, request: web.Request) -> web.Response:
        kind, action = _ACTIONS[request.path]
        body = await request.read()

        def act() -> Any:
            try:
                asked = msgspec.json.decode(body, type=kind)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise InputError(f"nothing was saved: {error}") from error
            return action(self.project, asked)

        return await _answer(act)


async def _answer(work: Callable[[], Any]) -> web.Response:
    try:
        answer, status = await asyncio.to_thread(work), 200
    except (InputError, OSError) as error:
        answer, status = {"error": printable(str(error))}, _status(error)
    return web.Response(body=encode(answer), status=status, content_type="application/json")


def _status(error: Exception) -> int:
    return 404 if isinstance(error, Missing) else 400 if isinstance(error, InputError) else 500


def _asset(name: str) -> str:
    return files("goldgate.workflows.viewer").joinpath("assets", name).read_text(encoding="utf-8")
