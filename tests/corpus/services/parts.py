"""What the services are built from. A builder returns ``make_agent`` and ``make_input``, for ``scope="user"``."""

import threading
import uuid
from typing import NamedTuple

BUGGY = {}
"""Each builder that takes ``fixed``, and what the failure of its buggy service says."""
CORRECT = []


class Reply(NamedTuple):
    status_code: int
    body: object = None


def fails_with(words):
    def add(build):
        BUGGY[build] = words
        return build

    return add


def correct(build):
    CORRECT.append(build)
    return build


def one_at_a_time(handle):
    """Return an agent that calls ``handle(**request)`` under a lock, as a database would serialise it."""
    lock = threading.Lock()

    def agent(request):
        with lock:
            return handle(**request)

    return agent


def name_of(who):
    return who.tenant_id, who.user_id


def new_id():
    return f"n1{uuid.uuid4().hex}"
