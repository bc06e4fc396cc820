"""Call the model client from a plain test."""

import asyncio

from goldgate.providers.client import ModelClient
from goldgate.suite.spec import ModelSpec

HELLO = [{"role": "user", "content": "hello"}]


def with_client(settings, use, **options):
    """What `await use(client)` gives."""

    async def run():
        client = ModelClient(ModelSpec(**settings), **options)
        try:
            return await use(client)
        finally:
            await client.close()

    return asyncio.run(run())


def chat(settings, messages=HELLO, *, timeout_s=120, prices=None, **options):
    return with_client(
        settings,
        lambda client: client.chat(messages, **options),
        timeout_s=timeout_s,
        prices=prices,
    )


def chat_many(settings, count):
    """The completion or the exception of each of `count` calls that start together."""

    def use(client):
        asks = [[{"role": "user", "content": str(number)}] for number in range(count)]
        return asyncio.gather(*map(client.chat, asks), return_exceptions=True)

    return with_client(settings, use)
