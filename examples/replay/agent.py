"""A shop's assistant. It looks up a fact, and has a small model put that into words."""

import os

import httpx2

FACTS = {
    "delivery": "Delivery costs 7 euros.",
    "return": "Returns are accepted for 30 days.",
    "warranty": "The warranty lasts 5 years.",
    "open": "The shop opens at 9 am.",
}
EXAMPLES = [
    {"role": "user", "content": "How much is a bell? A bell costs 4 euros."},
    {"role": "assistant", "content": "A bell costs 4 euros."},
    {"role": "user", "content": "How long is a repair? A repair takes 2 days."},
    {"role": "assistant", "content": "A repair takes 2 days."},
]

client = httpx2.Client(
    base_url=os.environ.get("SHOP_MODEL_URL", "http://localhost:11434/v1"),
    headers={"Authorization": f"Bearer {os.environ['SHOP_MODEL_KEY']}"},
    timeout=120,
)


def answer(question):
    facts = [fact for topic, fact in FACTS.items() if topic in question.lower()]
    prompt = f"{question} {' '.join(facts)}"
    request = {
        "model": "smollm2:135m",
        "messages": [*EXAMPLES, {"role": "user", "content": prompt}],
        "max_tokens": 24,
        "temperature": 0.3,
    }
    reply = client.post("/chat/completions", json=request).raise_for_status().json()
    return reply["choices"][0]["message"]["content"].strip()
