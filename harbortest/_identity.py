"""Who a run works for, and which boundary lies between two callers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

from ._arguments import choice
from ._errors import IdentityIncompleteError

Id: TypeAlias = str | int | UUID

SCOPES = ("tenant", "user", "session")
USER_DEPTH = 2
"""How many of a caller's ids name their user."""
ID_FIELDS = ("tenant_id", "user_id", "session_id")


def _text_of(name: str, value: object) -> str:
    if isinstance(value, str) and value.strip():
        return str.__str__(value)
    if value is None or isinstance(value, str):
        raise IdentityIncompleteError(
            f"{name} is empty ({value!r}). An identity needs all three ids; "
            "use a constant for one that your system doesn't have."
        )
    if not isinstance(value, Id) or isinstance(value, bool):
        raise TypeError(f"{name} must be a str, an int or a UUID, not {type(value).__name__}.")
    return str(value)


@dataclass(frozen=True, eq=False)
class Identity:
    """One caller: a tenant, a user of that tenant and a session of that user.

    Ids keep their type, but identities compare by the ids' text, so ``7`` and ``"7"`` are the
    same caller. Wherever the kit takes an identity, it also takes the three ids as a tuple, a
    list or a mapping.
    """

    tenant_id: Any
    user_id: Any
    session_id: Any

    if TYPE_CHECKING:

        @property
        def _texts(self) -> tuple[str, ...]: ...

    def __post_init__(self) -> None:
        ids = self.tenant_id, self.user_id, self.session_id
        object.__setattr__(self, "_texts", tuple(map(_text_of, ID_FIELDS, ids)))

    def __eq__(self, other: object) -> bool:
        return self._texts == other._texts if isinstance(other, Identity) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._texts)

    def __str__(self) -> str:
        return "/".join(self._texts)


def identity_with_gaps(*ids: str) -> Identity:
    """Return an identity that may have an empty id, as a request with a missing claim does."""
    who = object.__new__(Identity)
    vars(who).update(zip(ID_FIELDS, ids, strict=True), _texts=ids)
    return who


IdentityLike: TypeAlias = Identity | Sequence[Id] | Mapping[str, Id]

DEFAULT_IDENTITY = Identity("harbortest", "harbortest", "harbortest")


def as_identity(value: object) -> Identity:
    """Return the identity that ``value`` spells out."""
    if isinstance(value, Identity):
        return value
    if isinstance(value, tuple | list) and len(value) == len(ID_FIELDS):
        return Identity(*value)
    if isinstance(value, Mapping):
        return Identity(*map(value.get, ID_FIELDS))
    raise TypeError(f"Expected Identity(tenant_id, user_id, session_id), not {value!r}.")


def ids_guarded_by(scope: object) -> int:
    """Return how many leading ids two callers must have in common to share data under ``scope``."""
    return SCOPES.index(choice("scope", scope, SCOPES)) + 1


def are_apart(one: Identity, other: Identity, guarded: int) -> bool:
    """Tell whether two callers differ in any of their first ``guarded`` ids."""
    return one._texts[:guarded] != other._texts[:guarded]
