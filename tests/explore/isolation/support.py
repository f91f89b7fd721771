"""Watched functions, and a case for agents that are one function of a shared dict and the input."""

import asyncio
import functools
import hashlib
import secrets

from harbortest import (
    HarborTestCase,
)


def model(prompt=None):
    return prompt


async def amodel(prompt=None):
    return await asyncio.sleep(0.01, prompt)


def send(**fields):
    return "sent"


def save(**fields):
    return "saved"


def sign_in(tenant):
    return "at1" + secrets.token_hex(12)


def quota(tenant):
    return int(hashlib.sha256(tenant.encode()).hexdigest()[:6], 16) + 1000


class SharedStateCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(model, amodel, send, save, sign_in, quota)

    def build(self, answer):
        """``answer(state, text)`` gets a new dict with each agent."""
        return lambda: functools.partial(answer, {})

    def leaks(self, answer, *args, **options):
        with self.assertRaisesRegex(AssertionError, "reached|mixed") as caught:
            self.assertIsolated(self.build(answer), *args, **options)
        return str(caught.exception)

    def passes(self, answer, *args, **options):
        return self.assertIsolated(self.build(answer), *args, **options)
