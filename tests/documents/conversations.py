"""Exchanges, and the layouts in which people store them."""

import json
from typing import NamedTuple

from tests.documents.support import prose

PROMPT = " ".join(prose(1, seed=9, words=2000))


class Exchange(NamedTuple):
    question: str
    answer: str
    arguments: dict | None = None  # of one call to a tool, which then returns RESULT
    image: str | None = None


RESULT = "22 degrees"
EXCHANGES = [
    Exchange(*prose(2, seed=1)),
    Exchange(*prose(2, seed=2), {"city": "Oslo", "days": 3, "near": {"lat": 59.9, "tags": ["a", "b"]}}),
    Exchange(*prose(2, seed=3), {"days": 1.5, "exact": True, "city": "Lima"}),
    Exchange(*prose(2, seed=4), image="https://example.org/cat.png"),
]


def _asked(exchange):
    if exchange.image is None:
        return exchange.question
    return [
        {"type": "image_url", "image_url": {"url": exchange.image}},
        {"type": "text", "text": exchange.question},
    ]


def as_openai(exchange, prompt=PROMPT, encode=json.dumps):
    call = {"id": f"call_{len(prompt)}", "type": "function"}
    call["function"] = {"name": "weather", "arguments": encode(exchange.arguments)}
    used = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": RESULT},
    ]
    return [
        {"role": "system", "content": prompt},
        {"role": "user", "content": _asked(exchange)},
        *(used if exchange.arguments else []),
        {"role": "assistant", "content": exchange.answer},
    ]


def as_sharegpt(exchange):
    call = json.dumps({"arguments": exchange.arguments, "name": "weather"}, indent=1)
    used = [{"from": "function_call", "value": call}, {"from": "observation", "value": RESULT}]
    return [
        {"from": "human", "value": _asked(exchange)},
        *(used if exchange.arguments else []),
        {"from": "gpt", "value": exchange.answer, "weight": 1},
    ]


def as_parts(exchange):
    """Every content is a list of typed parts, with calls and results among them."""

    def parts(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": exchange.arguments}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": parts(RESULT)}
    used = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return [
        {"role": "developer", "content": parts("Be brief.")},
        {"role": "user", "content": parts(_asked(exchange))},
        *(used if exchange.arguments else []),
        {"role": "assistant", "content": parts(exchange.answer)},
    ]
