"""Seeded payloads of the shapes that agents really record."""

import dataclasses
import random

import pydantic

WORDS = "the order refund was late please check my invoice and send it again: thanks, ticket 4471 is open".split()  # noqa: SIM905
_random = random.Random(7)


def prose(words):
    return " ".join(_random.choices(WORDS, k=words))


def messages(count):
    return [{"role": ("user", "assistant")[turn % 2], "content": prose(30)} for turn in range(count)]


@dataclasses.dataclass
class Line:
    sku: str
    quantity: int
    cents: int


class Customer(pydantic.BaseModel):
    name: str
    email: str
    tags: list[str]


EIGHT_KEYS = {
    "order_id": 4471,
    "status": "refunded",
    "amount": 12.5,
    "currency": "EUR",
    "is_partial": False,
    "reason": "arrived damaged",
    "coupon": None,
    "customer": {"id": 93, "region": "eu-west", "tier": "gold"},
}

PAYLOADS = {
    "8 keys": (EIGHT_KEYS, 2000),
    "a dataclass": ({"line": Line("A-17", 2, 1250)}, 2000),
    "a pydantic model": ({"customer": Customer(name="Ann", email="ann@example.com", tags=["gold", "eu"])}, 2000),
    "50 messages": ({"prompt": messages(50)}, 100),
    "a 1 MB string": ({"document": prose(200_000)[:1_000_000]}, 20),
}
"""Each with the number of events to time in a round."""
