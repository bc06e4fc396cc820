"""Record one trial's calls, or answer them from a recording.

Every hook hands its request to the `Tap` of its context, which belongs to one trial's `Recorder`.
A replay stops at the first thing that it cannot answer, and from then on refuses every request. So
nothing that the agent does about the error can hide it.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct, field, structs

from goldgate.providers.causes import PASSING_STATUSES, classify, status_within, words_of
from goldgate.providers.client import Call, recording
from goldgate.providers.transport import Response, public_url
from goldgate.records import Caller, Exchange, Miss, Playback, Traffic
from goldgate.replay.keys import has_key, key_variables, missing_key
from goldgate.replay.requests import (
    Request,
    comparable,
    describe,
    headers_that_count,
    miss_of,
    model_address,
    model_route,
    read_body,
    service_route,
    without_ignored,
    without_ignored_headers,
    write_body,
)
from goldgate.suite.spec import ReplaySpec
from goldgate.system.files.json import digest, encode, redact_known_value, redact_value
from goldgate.system.redaction import MASK, NO_KEY, needs_masking
from goldgate.traces.values import as_dict, decoded

_JSON = "application/json"
_KEPT_HEADERS = ("content-type", "location", "link", "etag", "content-disposition", "x-total-count")
_READS = ("GET ", "HEAD ", "OPTIONS ")
# So few digits notice a change of a secret, and are too few to guess the secret from.
_SECRET_DIGITS = 4


class ModelCall(Struct):
    """This is one of the agent's model calls as it was made. It is evidence, and is not stored."""

    request: bytes
    response: bytes


class Log(Struct):
    """This is all that a recorder knows of its trial. Another process can carry on from it."""

    spec: ReplaySpec
    playback: Playback | None
    placeholders: dict[str, str]
    """This gives the placeholder for each text that is ours, and differs in every trial."""
    used: set[int] = set()
    """These are the places of the playback's exchanges that have answered a call."""
    kept: list[Exchange | None] = []
    """These are in the order in which they began. One that got no answer stays None."""
    model_calls: list[ModelCall] = []
    unanswered: dict[str, str] = {}
    """This says what became of each request that has yet to get its answer, by its hash."""
    live_hosts: set[str] = set()
    """A live call has written to each of these, so their recorded answers may be stale."""
    traffic: Traffic = field(default_factory=Traffic)
    unseen: str | None = None
    """This says why the agent may have made model calls beside `model_calls`."""
    outage: str | None = None
    """This is the outage that the agent's latest model call ended in."""
    missing_key: str | None = None
    replayed_s: float = 0.0


class Recorder:
    """This sees every call of one trial, from any of its threads and tasks."""

    def __init__(self, log: Log, on_stop: Callable[[], object]) -> None:
        """`on_stop` is called, on any thread, when a replay has become pointless."""
        self.log = log
        self.is_over = False
        self.is_replay = log.playback is not None and log.playback.mode == "replay"
        self._recorded = log.playback.exchanges if log.playback else []
        self._ignore = [re.compile(pattern) for pattern in log.spec.ignore]
        self._on_stop = on_stop
        self._lock = threading.RLock()
        self._exact: dict[int, bytes] = {}
        self._loose: dict[int, bytes] = {}
        self._in_flight = 0
        self._waited_until = 0.0

    @property
    def stop_reason(self) -> str | None:
        """Return why this replay has been stopped, or None."""
        traffic = self.log.traffic
        if not self.is_replay:
            return None
        if traffic.miss:
            return describe(traffic.miss)
        return traffic.doubt

    def doubt(self, why: str, *, hides_calls: bool = False, host: str | None = None) -> None:
        """Note that the trial cannot be replayed. That stops it if it is a replay."""
        with self._lock:
            traffic = self.log.traffic
            if self.stop_reason:
                return
            traffic.doubt = traffic.doubt or why
            if hides_calls:
                self.log.unseen = self.log.unseen or why
            if host and host not in traffic.hosts:
                traffic.hosts.append(host)
        if self.is_replay:
            self._on_stop()

    def carry_on_from(self, log: Log) -> None:
        """Take over the log that another process has added to."""
        self.log = log
        if self.stop_reason:
            self._on_stop()

    def finish(self, had_agent: bool) -> Traffic:
        """Return the trial's traffic. A recorded call that was not made is a miss."""
        with self._lock:
            self.is_over = True
            log, traffic = self.log, self.log.traffic
            unused = self._unused()
            if self.is_replay and unused and not self.stop_reason:
                traffic.miss = Miss(self._recorded[unused[0]], None)
            if log.unanswered:
                what = next(iter(log.unanswered.values()))
                self.doubt(f"a call got no answer that could be recorded ({what}); record again")
            if had_agent and not log.model_calls:
                self.doubt(
                    "no model call of the agent's was seen; it may answer from a cache or a local "
                    "model, or use an address or a library that goldgate does not record"
                )
            exchanges = [each for each in log.kept if each]
            hosts = list(traffic.hosts)
            return structs.replace(
                traffic, exchanges=exchanges, hosts=hosts, is_replay=self.is_replay
            )

    def read(self, request: Request, caller: Caller) -> Exchange | None:
        """Return the request as an exchange, or None if it is to no model and no listed host."""
        url = urlsplit(self._with_placeholders(request.url.encode()).decode())
        body = self._with_placeholders(request.body)
        boundary = request.headers.get("content-type", "").partition("; boundary=")[2]
        if boundary:
            body = body.replace(boundary.encode(), b"{{boundary}}")
        value = read_body(body)
        host = ""
        route = model_route(request.method, url, value)
        if route is None:
            host = self.listed_host(url)
            if not host or caller == "judge":  # A check must see the real service.
                return None
            route = service_route(request.method, url)
        exchange = Exchange(route, value, caller=caller, host=host)
        if not host:
            exchange.address = model_address(url, route)
        headers = self._headers(request, is_model=not host)
        if headers:
            exchange.hidden = digest(headers)
        return exchange

    def _headers(self, request: Request, is_model: bool) -> list[str]:
        """Return the request's headers that count, in a form that is equal for equal requests."""
        lines = headers_that_count(request.headers, is_model)
        if not lines:
            return []
        lines = [self._with_placeholders(line.encode()).decode() for line in lines]
        lines = redact_known_value(_without_stand_in(lines))
        return without_ignored_headers(lines, self._ignore)

    def listed_host(self, url: SplitResult) -> str:
        """Return the entry of `hosts` that the URL is on, or an empty text."""
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
        names = (url.hostname, f"{url.hostname}:{port}", url.netloc.rpartition("@")[2])
        return next((host for host in self.log.spec.hosts if host.lower() in names), "")

    @contextmanager
    def call(self, request: Request, sent: Exchange, missing: str | None = None) -> Iterator[Call]:
        """Yield a call that has its response, or else one that the block is to make and fill in."""
        with self._lock:
            call = self._answer(request, sent, missing)
        if call.response:
            yield call
            return
        with self._lock:
            place = self._begin(sent)
        token = recording.set(UNWATCHED)  # The request's own sockets are no other host.
        failure = "it was given up"
        try:
            yield call
        except Exception as error:
            failure = f"{type(error).__name__} from {public_url(request.url)}"
            raise
        finally:
            recording.reset(token)
            with self._lock:
                self._end(request, sent, place, call.response, failure)

    def _answer(self, request: Request, sent: Exchange, missing: str | None) -> Call:
        log = self.log
        if self.stop_reason:
            return refusal(self.stop_reason)
        recorded = None
        if self.is_replay or (sent.host and sent.host not in log.live_hosts):
            recorded = self._take_recorded(sent)
        if recorded and self.is_replay and _would_time_out(request, recorded):
            why = f"a recorded call took {recorded.seconds:g} s, over its client's time limit"
            self.doubt(why)
            return refusal(why)
        if recorded and self.is_replay and _has_lost_key(request, recorded):
            why = f"a call has no key, where the recorded one had {' and '.join(recorded.keys)}"
            self.doubt(why)
            return refusal(why)
        if recorded:
            return Call(self._replay(request, recorded))
        if self.is_replay:
            unused = [self._recorded[place] for place in self._unused()]
            log.traffic.miss = miss_of(self._masked(sent), unused, self._ignore)
            headers = self._headers(request, is_model=not sent.host)
            log.traffic.miss.headers = tuple(line.partition(":")[0] for line in headers)
            self._on_stop()
            return refusal(describe(log.traffic.miss))
        missing = missing or missing_key(request)
        if missing:
            log.missing_key = missing
            self.doubt(missing)
            return refusal(missing, 401)
        if sent.host and _writes(sent):
            log.live_hosts.add(sent.host)
        return Call()

    def _unused(self) -> list[int]:
        return [place for place in range(len(self._recorded)) if place not in self.log.used]

    def _take_recorded(self, sent: Exchange) -> Exchange | None:
        """Use up the first recorded call that has this request, and return it."""
        places = []
        for unused in self._unused():
            recorded = self._recorded[unused]
            if recorded.caller == sent.caller and recorded.host == sent.host:
                places.append(unused)
        if not self.is_replay and not _writes(sent):
            places = self._after_same_write(places, sent.host)
        # Masking and `ignore` cost far more than comparing, and most calls need neither.
        place = self._first_equal(sent, places, self._exact, ignores=False)
        if place is None and self._ignore:
            place = self._first_equal(sent, places, self._loose, ignores=True)
        if place is None:
            place = self._first_equal(self._masked(sent), places, self._loose, ignores=True)
        if place is None or (self.is_replay and self._is_out_of_turn(place, places)):
            return None
        self.log.used.add(place)
        return self._recorded[place]

    def _first_equal(
        self, sent: Exchange, places: list[int], known: dict[int, bytes], ignores: bool
    ) -> int | None:
        ignore = self._ignore if ignores else []
        wanted = comparable(sent, ignore)
        for place in places:
            recorded = self._recorded[place]
            if place not in known:
                known[place] = comparable(recorded, ignore)
            if known[place] == wanted and recorded.hidden == sent.hidden:
                return place
        return None

    def _after_same_write(self, places: list[int], host: str) -> list[int]:
        """Keep the recorded reads that saw the service as this live trial has left it."""
        writes = [
            place
            for place, each in enumerate(self._recorded)
            if each.host == host and _writes(each)
        ]
        made = [place for place in writes if place in self.log.used]
        start = max(made, default=-1)
        end = min((place for place in writes if place > start), default=len(self._recorded))
        return [place for place in places if start < place < end]

    def _is_out_of_turn(self, place: int, unused: list[int]) -> bool:
        """Return True if a call to a service overtakes another, and one of the two writes."""
        recorded = self._recorded[place]
        if not recorded.host or recorded.is_concurrent:
            return False
        earlier = [self._recorded[other] for other in unused if other < place]
        return bool(earlier) and any(map(_writes, [*earlier, recorded]))

    def _replay(self, request: Request, recorded: Exchange) -> Response:
        log = self.log
        body = write_body(recorded.response)
        headers = {"content-type": _JSON} | recorded.headers
        for text, placeholder in log.placeholders.items():
            body = body.replace(placeholder.encode(), text.encode())
            headers = {name: value.replace(placeholder, text) for name, value in headers.items()}
        if recorded.caller == "agent":
            log.replayed_s += recorded.seconds
        if not self.is_replay:
            log.kept.append(recorded)
        if not recorded.host:
            log.traffic.replayed_calls += 1
            if recorded.caller == "agent":
                log.model_calls.append(ModelCall(request.body, body))
        return Response(request.url, recorded.status, headers, body, 0.0)

    def _begin(self, sent: Exchange) -> int:
        sent.is_concurrent = self._in_flight > 0
        if not self._in_flight:
            self._waited_until = perf_counter()
        self._in_flight += 1
        self.log.unanswered[_hash(sent)] = "the trial ended first"
        self.log.kept.append(None)
        return len(self.log.kept) - 1

    def _end(
        self, request: Request, sent: Exchange, place: int, response: Response | None, failure: str
    ) -> None:
        """Keep a call that was answered. One that met an outage is no call, if it is retried."""
        log = self.log
        now = perf_counter()
        sent.seconds = round(now - self._waited_until, 3)
        self._waited_until = now
        self._in_flight -= 1
        is_agents_model = sent.caller == "agent" and not sent.host
        if response is None or _is_outage(response, is_model=not sent.host):
            if response:
                failure = response.describe()
            log.unanswered[_hash(sent)] = failure
            if is_agents_model and (response or "Connect" in failure):
                log.outage = failure
            return
        log.unanswered.pop(_hash(sent), None)
        if not sent.host:
            log.traffic.live_calls += 1
        if is_agents_model:
            log.outage = None
            log.model_calls.append(ModelCall(request.body, response.body))
        if log.playback:
            log.kept[place] = self._to_keep(request, sent, response)

    def _to_keep(self, request: Request, sent: Exchange, response: Response) -> Exchange | None:
        """Return the exchange to store, or None if it could not be replayed as it came."""
        given = {name.lower(): value for name, value in response.headers.items()}
        headers = {"content-type": ""}
        for name in _KEPT_HEADERS:
            if name in given:
                headers[name] = self._with_placeholders(given[name].encode()).decode()
        is_json = headers["content-type"].startswith(_JSON)
        if is_json:
            del headers["content-type"]
        # A tool may pass a service's JSON on as text, so that has to keep its very spacing.
        body = read_body(self._with_placeholders(response.body), is_json and not sent.host)
        where = public_url(request.url)
        if _holds_secret(body, headers, is_model=not sent.host):
            self.doubt(f"a reply from {where} holds what looks like a secret, so it is not kept")
            return None
        if any(each.encode() in response.body for each in self.log.placeholders.values()):
            self.doubt(f"a reply from {where} holds one of goldgate's placeholders")
            return None
        return structs.replace(
            self._masked(sent),
            response=body,
            status=response.status,
            headers=headers,
            keys=key_variables(request),
        )

    def _masked(self, sent: Exchange) -> Exchange:
        """Return the request without secrets.

        A known key may change freely. A text that only looks like a secret may be part of the
        prompt, so a short hash still notices a change of it.
        """
        value = [sent.route, sent.request]
        encoded = encode(value)
        if NO_KEY.encode() in encoded:
            value = _without_stand_in(value)
        elif not needs_masking(encoded):
            return sent
        without_known = redact_known_value(value)
        route, body = masked = redact_value(without_known)
        hidden = sent.hidden
        if masked != without_known:
            hidden += digest(without_ignored(without_known, self._ignore))[:_SECRET_DIGITS]
        return structs.replace(sent, route=route, request=body, hidden=hidden)

    def _with_placeholders(self, data: bytes) -> bytes:
        for text, placeholder in self.log.placeholders.items():
            # A template that was left unfilled must not pass for one that was filled.
            data = data.replace(placeholder.encode(), f"{{{placeholder}}}".encode())
            data = data.replace(text.encode(), placeholder.encode())
        return data


@dataclass(frozen=True)
class Tap:
    """This ties the calls of a context to a trial, and says who makes them."""

    recorder: Recorder
    caller: Caller
    watches: bool = True
    """If this is True, any other host or process that the caller reaches is a doubt."""

    @property
    def keeps_calls(self) -> bool:
        return self.recorder.log.playback is not None

    @contextmanager
    def model_call(
        self, url: str, headers: Mapping[str, str], body: bytes, missing: str | None
    ) -> Iterator[Call]:
        headers = {name.lower(): value for name, value in headers.items()}
        request = Request("POST", url, headers, body, is_own=True)
        sent = self.recorder.read(request, self.caller)
        assert sent, "every route of goldgate's own client is a model's"
        with self.recorder.call(request, sent, missing) as call:
            yield call


class _Unwatched(NamedTuple):
    """This stands for the parts of a trial whose calls are not the agent's, such as its set-up."""

    keeps_calls: bool = False

    @contextmanager
    def model_call(
        self, url: str, headers: Mapping[str, str], body: bytes, missing: str | None
    ) -> Iterator[Call]:
        yield Call()


UNWATCHED = _Unwatched()


def refusal(why: str, status: int = 400) -> Call:
    """Return a call that is not sent, with an error that no SDK retries."""
    error = {"type": "invalid_request_error", "message": f"goldgate did not send this: {why}"}
    headers = {"content-type": _JSON, "x-should-retry": "false"}
    return Call(Response("", status, headers, encode({"error": error}), 0.0), why)


def _without_stand_in(value: Any) -> Any:
    """Return a JSON value with the mask in place of the stand-in, as the real key would have."""
    return decoded(encode(value).decode().replace(NO_KEY, MASK))


def _writes(exchange: Exchange) -> bool:
    return not exchange.route.startswith(_READS)


def _would_time_out(request: Request, recorded: Exchange) -> bool:
    """Return True if the client allows less time than the call took. A stream has it per piece."""
    is_stream = any(
        word in recorded.headers.get("content-type", "") for word in ("stream", "ndjson")
    )
    return not is_stream and request.timeout_s is not None and recorded.seconds > request.timeout_s


def _has_lost_key(request: Request, recorded: Exchange) -> bool:
    """Return True if the recorded call had a key, and today's code sends none."""
    return bool(recorded.keys) and not request.is_own and not has_key(request)


def _hash(sent: Exchange) -> str:
    return digest([sent.host, comparable(sent).decode()])


def _holds_secret(body: Any, headers: dict[str, str], is_model: bool) -> bool:
    text = write_body(body)
    if is_model and b'"logprob"' in text:
        # Beside a log probability, a `token` is a piece of the reply's text, and no credential.
        body = read_body(text.replace(b'"token"', b'"text"'))
    value = [body, decoded(body), *headers.values()]
    return needs_masking(encode(value)) and redact_value(value) != value


def _is_outage(response: Response, is_model: bool) -> bool:
    status = response.status
    if not is_model:
        return status in (401, *PASSING_STATUSES) or status >= 500
    if status >= 400:
        return classify(status, words_of(response.text)).is_outage
    # A provider may also report its failure under HTTP 200, alone or as a stream's last event.
    if b'"error"' not in response.body[-4000:]:
        return False
    last_lines = response.text.strip().removesuffix("data: [DONE]").strip().rpartition("\n")[2]
    fields = as_dict(decoded(response.text)) or as_dict(decoded(last_lines.removeprefix("data:")))
    error = fields.get("error") or as_dict(fields.get("response")).get("error")
    return bool(error) and classify(status_within(error), words_of(error)).is_outage
