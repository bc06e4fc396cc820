import asyncio
import socket
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from goldgate.errors import AgentFailure, Refused, Unavailable
from goldgate.providers import transport
from goldgate.providers.transport import Response, TimedOut, Transport
from support.chatting import HELLO, chat, chat_many, with_client
from support.model_server import Fault, ModelServer, Say


def post(url, **options):
    async def run():
        http = Transport(timeout_s=60, **options)
        try:
            return await http.request("POST", url, body=b'{"model": "m"}')
        finally:
            await http.close()

    return asyncio.run(run())


def test_retry_after_is_waited_out_and_is_neither_latency_nor_a_time_out():
    with ModelServer(Fault(429, headers={"Retry-After": "1"}), "ok") as server:
        started = time.monotonic()
        completion = chat(server.settings())
        elapsed = time.monotonic() - started
    first, second = server.requests
    assert second.time - first.time >= 1
    assert completion.latency_s <= elapsed - 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2.5"}, 2.5),
        ({"Retry-After": "2", "Retry-After-Ms": "1500"}, 1.5),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        *[({"Retry-After": junk}, None) for junk in ("soon", "-1", "nan", "")],
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert Response("", 429, headers, b"", 0).retry_after_s == seconds


def test_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 500, usegmt=True)}
    assert 400 < Response("", 429, headers, b"", 0).retry_after_s <= 500


def test_a_pause_that_the_server_asks_for_holds_back_other_requests_too():
    async def use(client):
        first = asyncio.create_task(client.chat(HELLO))
        await asyncio.wait([first])
        assert isinstance(first.exception(), Unavailable)
        await client.chat(HELLO)

    with ModelServer(Fault(429, headers={"Retry-After-Ms": "400"}), "ok") as server:
        with_client(server.settings(retries=0), use)
    assert server.requests[1].time - server.requests[0].time >= 0.4


def test_requests_a_minute_are_spread_out():
    with ModelServer() as server:
        started = time.monotonic()
        chat_many(server.settings(requests_per_minute=600), 5)
    for number, arrival in enumerate(sorted(request.time for request in server.requests)):
        assert arrival - started >= number * 0.1


def test_a_server_that_takes_two_at_once_serves_all_of_sixty_four():
    room = threading.Semaphore(2)

    def two_at_once(request):
        if not room.acquire(blocking=False):
            return Fault(429)
        time.sleep(0.01)
        room.release()
        return request.last

    with ModelServer(two_at_once) as server:
        completions = chat_many(server.settings(), 64)
    assert [each.text for each in completions] == [str(number) for number in range(64)]


def test_a_server_that_is_down_is_not_waited_for_by_every_case():
    async def in_turn(client):
        tries = []
        for _ in range(10):
            with pytest.raises(Unavailable):
                await client.chat(HELLO)
            tries.append(len(server.requests))
        server.steps = ["back", Fault(503), "and retried again"]
        assert [(await client.chat(HELLO)).text for _ in range(2)] == ["back", "and retried again"]
        return [after - before for before, after in pairwise([0, *tries])]

    with ModelServer(Fault(503)) as server:
        assert with_client(server.settings(), in_turn) == [5] * 8 + [1, 1]


def test_a_server_that_throttles_everything_for_long_stops_the_run(monkeypatch):
    monkeypatch.setattr(transport, "_SHUT_OUT_S", 0)
    with ModelServer(Fault(429)) as server:
        errors = chat_many(server.settings(retries=0, requests_per_minute=60_000), 40)
    assert any(isinstance(each, Refused) and "run again later" in str(each) for each in errors)


def test_a_slow_reply_is_a_time_out_and_is_not_asked_for_again():
    with (
        ModelServer(Say("late", delay_s=60)) as server,
        pytest.raises(TimedOut, match="within 1 s"),
    ):
        chat(server.settings(), timeout_s=1)
    assert len(server.requests) <= 1


def test_a_closed_port_is_an_outage_whose_message_has_no_secret():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(Unavailable) as caught:
            post(f"http://me:pw@{host}/v1?sig=abc")
    assert f"cannot connect to http://{host}/v1: connection refused" in str(caught.value)


def test_for_a_plain_service_500_is_an_answer_and_502_an_outage():
    with ModelServer(Fault(502), Fault(500, "bug")) as server:
        assert post(server.url).text == "bug"
    with ModelServer(Fault(401)) as server, pytest.raises(Refused, match="headers"):
        post(server.url)


def test_a_reply_without_end_is_refused():
    with ModelServer("x" * 5000) as server, pytest.raises(AgentFailure, match="over 1,000 bytes"):
        post(server.url, max_bytes=1000)


def test_a_redirect_is_followed_on_the_same_host_only():
    with ModelServer(Fault(307, headers={"Location": "/v2/chat/completions"}), "moved") as server:
        assert chat(server.settings()).text == "moved"
    with ModelServer() as other:
        away = Fault(307, headers={"Location": f"{other.url}/v1/messages"})
        with ModelServer(away) as server, pytest.raises(Refused, match="redirects"):
            chat(server.settings("anthropic", api_key="key-that-stays-home"))
    assert other.requests == []


def test_no_cookie_carries_state_from_one_call_to_the_next():
    async def twice(client):
        await client.chat(HELLO)
        await client.chat(HELLO)

    reply = {"choices": [{"message": {"content": "x"}}]}
    with ModelServer(Fault(200, reply, {"Set-Cookie": "session=1"})) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        with_client({"model": "m", "base_url": url}, twice)
    assert "Cookie" not in server.requests[1].headers
