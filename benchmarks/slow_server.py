"""An OpenAI-style server on loopback that echoes after a delay. It prints its address.

Under /even/v1 each reply takes 100 ms. Under /uneven/v1 one in ten takes 820 ms and the others
20 ms, which is the same mean. /slots tells how many calls were in flight, on average, while
the last nine tenths of them arrived, and starts counting afresh.
"""

import asyncio
import socket
import time
import zlib
from itertools import pairwise

from aiohttp import web

changes = []


async def complete(request):
    changes.append((time.perf_counter(), 1))
    body = await request.json()
    text = body["messages"][-1]["content"]
    text = text if isinstance(text, str) else text[0]["text"]
    slow = zlib.crc32(text.encode()) % 10 == 0
    if request.match_info["delays"] == "even":
        await asyncio.sleep(0.1)
    else:
        await asyncio.sleep(0.82 if slow else 0.02)
    changes.append((time.perf_counter(), -1))
    message = {"role": "assistant", "content": text}
    return web.json_response(
        {
            "id": "echo",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 16, "completion_tokens": 16, "total_tokens": 32},
        }
    )


async def slots(request):
    arrivals = [moment for moment, step in changes if step > 0]
    levels, level = [], 0
    for moment, step in changes:
        level += step
        if moment <= arrivals[-1]:
            levels.append((moment, level))
    changes.clear()
    # Leave out the start, while the first calls connect.
    levels = [each for each in levels if each[0] >= arrivals[len(arrivals) // 10]]
    area = sum(level * (then - now) for (now, level), (then, _) in pairwise(levels))
    busy = area / (levels[-1][0] - levels[0][0])
    return web.json_response({"calls": len(arrivals), "busy": busy})


if __name__ == "__main__":
    app = web.Application()
    app.add_routes([web.post("/{delays}/v1/chat/completions", complete), web.get("/slots", slots)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
