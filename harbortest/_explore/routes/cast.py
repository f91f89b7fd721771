"""Gives the callers of a walk their ids, and signs them in."""

import itertools
import sys
from typing import Any

from ..._context.sites import KIT
from ..._identity import ID_FIELDS, SCOPES, Identity
from .callers import Caller
from .cookies import Credentials
from .marks import Marks
from .plan import Plan
from .service import Service

NAMESAKE = "namesake"
"""The boundary between two users of different tenants who have the same user id."""

# Serial numbers go on from walk to walk, so that a database which outlives a test never knows a caller already.
# All have the same length, so that none is the start of another by chance.
_serials = itertools.count(100_001)


class Cast:
    """Makes the callers of one walk, and learns which of their ids the test reads."""

    def __init__(self, service: Service, marks: Marks, plan: Plan) -> None:
        self._service = service
        self._marks = marks
        self._plan = plan
        self._ids_read: set[str] = set()
        self._credentials: list[Credentials] = []
        self._shortened: set[str] = set()

    def new(self, role: str, beside: Caller | None = None, boundary: str = "tenant") -> Caller:
        """Sign in a new caller, who is like the one ``beside`` them down to the id that ``boundary`` names."""
        ids = _new_ids(role)
        if beside is not None:
            kept = SCOPES.index(boundary)
            ids[:kept] = beside.who._texts[:kept]
        return self._sign_in(ids)

    def new_owner(self) -> Caller:
        """Sign in a caller whose ids each have one digit more than usual, for a stranger to go without."""
        return self._sign_in([f"{id}0" for id in _new_ids("user")])

    def stranger_to(self, owner: Caller, boundary: str) -> Caller:
        """Sign in a caller on the other side of a boundary.

        The first one there has the start of the owner's id, as 7 is the start of 70. That costs no request, and finds
        a service that reads or deletes by ``startswith`` or ``LIKE``.
        """
        owners = owner.who._texts
        position = SCOPES.index("tenant" if boundary == NAMESAKE else boundary)
        ids = _new_ids("stranger")
        ids[:position] = owners[:position]
        if boundary == NAMESAKE:
            ids[1] = owners[1]
        if owners[position] not in self._shortened:
            self._shortened.add(owners[position])
            ids[position] = owners[position][:-1]
        return self._sign_in(ids)

    def allows_namesakes(self, caller: Caller) -> bool:
        """Tell whether a namesake can sign in, as somebody else. Otherwise user ids are unique across tenants."""
        ids = _new_ids("namesake")
        ids[1] = caller.who._texts[1]
        try:
            namesake = self._sign_in(ids)
        except Exception:
            return False
        secrets = namesake.credentials.secrets()
        return not secrets or secrets != caller.credentials.secrets()

    def nobody(self, caller: Caller) -> Caller:
        """Return a caller who has not signed in."""
        return Caller(caller.who, Credentials({}), self._service, self._marks, self._plan)

    def _sign_in(self, ids: list[str]) -> Caller:
        who = _Noticing(*ids)
        vars(who)["ids_read"] = self._ids_read
        self._marks.expect_planted(who)
        credentials = self._service.sign_in(who)
        self._credentials.append(credentials)
        return Caller(who, credentials, self._service, self._marks, self._plan)

    def secrets(self) -> set[str]:
        """Return the credentials of everybody who has signed in."""
        return {secret for credentials in self._credentials for secret in credentials.secrets()}

    def ids_read(self) -> list[str]:
        """Return those of ``tenant``, ``user`` and ``session`` that the test's own code has looked at."""
        return [scope for scope, name in zip(SCOPES, ID_FIELDS, strict=True) if name in self._ids_read]


def _new_ids(role: str) -> list[str]:
    serial = next(_serials)
    return [f"org{serial}", f"{role}{serial}", f"visit{serial}"]


class _Noticing(Identity):
    """An identity that notes which of its ids are read. A product whose test never reads the tenant has none."""

    def _notice(self, *ids: str) -> None:
        reader = sys._getframe(2).f_code.co_filename
        if not reader.startswith(KIT):
            vars(self).get("ids_read", set()).update(ids)

    def __getattribute__(self, name: str) -> Any:
        if name in ID_FIELDS:
            self._notice(name)
        return super().__getattribute__(name)

    def __str__(self) -> str:
        self._notice(*ID_FIELDS)
        return super().__str__()

    def __hash__(self) -> int:
        self._notice(*ID_FIELDS)
        return super().__hash__()
