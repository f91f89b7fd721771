"""Payloads like those that agents record. Each is drawn afresh, so no cache has seen it."""

import random

_random = random.Random(7)
_SENTENCES = [
    "Hi, my order #{number} hasn't arrived, and it's been {small} days. Could you check?",
    "I'm sorry about that! It left our warehouse on 2024-03-{small:02} (tracking: 1Z{code}).",
    "Please send the invoice to customer{number}@example.com, not to the old address.",
    "You can follow it at https://shop.example.com/orders/{number}?ref={code}&lang=en.",
    'The lookup returned {{"status": "delayed", "total": {small}.99, "currency": "EUR"}}.',
    "Our policy says: refunds take 3-{small} working days; sale items can't be returned.",
    "Merci, c'est très aimable. My address is {small} Rue de l'Église, {number} Lyon.",
    "Here are your options:\n1. **Wait** {small} more days\n2. Cancel, and get ${small}.00 back\n",
]


def sentence():
    code = _random.randbytes(5).hex()
    return _random.choice(_SENTENCES).format(number=_random.randrange(10**5), small=_random.randint(4, 28), code=code)


def prose(characters):
    return " ".join(sentence() for _ in range(characters // 60 + 1))[:characters]


def order():
    return {
        "order_id": _random.randrange(10**5),
        "status": _random.choice(["refunded", "delayed", "shipped"]),
        "amount": _random.randrange(10**4) / 100,
        "currency": "EUR",
        "is_partial": _random.random() < 0.5,
        "reason": sentence(),
        "coupon": None,
        "customer": {"id": _random.randrange(10**5), "region": "eu-west", "note": sentence()},
    }


def order_with_a_secret():
    payload = order()
    del payload["coupon"]
    return {**payload, "api_key": f"sk-{_random.randbytes(16).hex()}"}


def prompt():
    return {"messages": [{"role": ("user", "assistant")[turn % 2], "content": prose(200)} for turn in range(10)]}
