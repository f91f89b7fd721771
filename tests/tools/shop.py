"""Production code for the tests to watch. It never imports harbortest."""

import functools
import math
from zlib import crc32  # noqa: F401


def get_order(order_id, *, full=False):
    return {"id": order_id, "full": full}


async def fetch(url):
    return f"page {url}"


def retrying(function):
    @functools.wraps(function)
    def retry(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        except ConnectionError:
            return function(*args, **kwargs)

    return retry


@retrying
def charge(amount):
    return amount


class Account:
    def balance(self, currency="eur"):
        return currency

    @classmethod
    def open(cls, owner):
        return cls.__name__, owner

    @staticmethod
    def rate(currency):
        return len(currency)


class Savings(Account):
    def balance(self, currency="eur"):
        return f"saved {super().balance(currency)}"


class Cache(dict):
    root = staticmethod(math.sqrt)
    size = len


TOOLS = {"get_order": get_order}
cache = Cache(a=1)
text = "fixed"
