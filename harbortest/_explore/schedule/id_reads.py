"""Notes which of a caller's ids the test and the agent read.

An id that nobody reads is one that the product doesn't have. A test that sends only ``who.user_id`` is of a
product with no tenants, in which two callers with one user id are one person. To search the input for the tenant
would not do, since a token or a fixture may hide it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._context.current import current_origin
from ..._context.sites import KIT
from ..._identity import ID_FIELDS, Identity
from ..replies.places import leaves
from .requests import OpenRequest

_ALL_IDS = range(len(ID_FIELDS))
_READS_OF_ALL_IDS = ("__dict__", "__reduce_ex__")  # As vars() and a copy or a pickle make.


class IdReads:
    """What the first caller's visits have shown. An id's *place* is 0 for the tenant, and 2 for the session."""

    def __init__(self) -> None:
        self.by_test: set[int] = set()
        """The places of the ids that ``make_input`` has read."""
        self.agent_knows_caller = False
        """Whether the agent is given the ``Identity`` itself, or reads its run's."""

    @property
    def unread(self) -> list[int]:
        """The places of the ids that the product lacks: those that nobody reads, though an id inside them is read."""
        if self.agent_knows_caller:
            return []
        return [place for place in range(max(self.by_test, default=0)) if place not in self.by_test]

    def note_requests(self, requests: list[Any]) -> None:
        """Note whether the agent was sent the ``Identity`` itself."""
        values = (value for request in requests for _, value in leaves(OpenRequest(request).data))
        self.agent_knows_caller |= any(isinstance(value, Identity) for value in values)

    @contextmanager
    def watching(self, who: Identity) -> Iterator[None]:
        """Note the reads of one identity, which has a class of its own meanwhile."""
        original = type(who)
        note = self._note

        def get_attribute(identity: Identity, name: str) -> Any:
            if name in ID_FIELDS:
                note([ID_FIELDS.index(name)])
            elif name in _READS_OF_ALL_IDS:
                note(_ALL_IDS)
            if name == "__class__":
                return original  # For repr() and copies.
            if name == "__reduce_ex__":
                return lambda protocol: (original, tuple(object.__getattribute__(who, each) for each in ID_FIELDS))
            return object.__getattribute__(identity, name)

        def reading_all(name: str) -> Any:
            def method(*args: Any) -> Any:
                note(_ALL_IDS)
                return getattr(original, name)(*args)

            return method

        methods = {name: reading_all(name) for name in ("__str__", "__eq__", "__hash__")}
        watched = type(original.__name__, (original,), {**methods, "__getattribute__": get_attribute})
        object.__setattr__(who, "__class__", watched)
        try:
            yield
        finally:
            object.__setattr__(who, "__class__", original)

    def _note(self, places: range | list[int]) -> None:
        reader = sys._getframe(2)
        if reader.f_code.co_filename.startswith(KIT):
            return
        origin = current_origin()
        if origin.is_tests_own():
            self.by_test.update(places)
        elif origin.run is not None or origin.parent is not None:
            self.agent_knows_caller = True
