"""What a service does with a request. Each desk has a sync and an async form, and is buggy or correct."""

import asyncio
import time
import uuid
from collections import defaultdict

BACKOFF = 600
"""Seconds. A run that really slept this long would time out."""

charges = defaultdict(set)
"""By order, the idempotency keys that the bank has seen."""


def charge(order, key):
    charges[order].add(key)


async def query():
    await asyncio.sleep(0)


class Desk:
    def __init__(self, is_buggy=False):
        self.is_buggy = is_buggy
        self.shared = []

    def notes(self):
        return self.shared if self.is_buggy else []


class Racing(Desk):
    """The bug shows only if a caller is paused inside the handler."""

    def answer(self, text):
        notes = self.notes()
        notes[:] = [text]
        return notes[0]

    async def answer_async(self, text):
        notes = self.notes()
        notes[:] = [text]
        await query()
        return notes[0]


class Untidy(Desk):
    """The bug shows only after a fault inside the handler."""

    def answer(self, text):
        notes = self.notes()
        try:
            charge(text, "key")
        except Exception:
            notes.append(text)
            return "Sorry."
        return " ".join([*notes, text])

    async def answer_async(self, text):
        return self.answer(text)


class Retrying(Desk):
    """The bug is a new idempotency key for each attempt."""

    def has_charged(self, text):
        try:
            charge(text, uuid.uuid4().hex if self.is_buggy else "key")
        except Exception:
            return False
        return True

    def answer(self, text):
        if not self.has_charged(text):
            time.sleep(BACKOFF)
            self.has_charged(text)
        return text

    async def answer_async(self, text):
        if not self.has_charged(text):
            await asyncio.sleep(BACKOFF)
            self.has_charged(text)
        return text
