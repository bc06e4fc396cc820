import os

import httpx2


def answer(question):
    messages = [
        {"role": "system", "content": "Repeat the question. " * 40},
        {"role": "user", "content": question},
    ]
    body = {"model": "parrot", "messages": messages}
    reply = httpx2.post(os.environ["MODEL_URL"] + "/v1/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"] + os.environ.get("ENDING", "")
