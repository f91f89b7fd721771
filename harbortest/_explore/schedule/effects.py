"""Tells from a line's bytecode whether it may change something that another caller can see.

A race needs a write. So a pause next to a line with an effect gets a scenario of its own, a pause between
lines that only read gets a place in a crowd, and lines that touch only local variables need neither.
"""

import dis
import functools
from collections import defaultdict
from enum import IntEnum
from itertools import pairwise
from types import CodeType

_WRITES = ("STORE_", "DELETE_", "BEFORE_WITH", "LOAD_SPECIAL", "WITH_EXCEPT_START", "YIELD_VALUE", "IMPORT_NAME")
"""How the names of those instructions start. A ``with`` takes a lock, and its line is run again to release it."""
_READS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME", "CALL", "BINARY_", "CONTAINS_OP", "FOR_ITER")
_CHANGING_NAMES = {
    *("add", "append", "appendleft", "extend", "insert", "put", "put_nowait", "set", "setattr", "setdefault", "update"),
    *("acquire", "execute", "get_nowait", "next", "pop", "popitem", "popleft", "write"),
}
"""Calls that change something even when their result is used."""


class Effect(IntEnum):
    """The most that a line may do."""

    NONE = 0
    READS = 1
    WRITES = 2


def effect_of(code: CodeType, line: int) -> Effect:
    """Return the effect of one line of a function."""
    return _effects(code.co_filename, code).get(line, Effect.NONE)


@functools.lru_cache(maxsize=4096)
def _effects(filename: str, code: CodeType) -> dict[int | None, Effect]:
    """Code objects compare equal across files, hence ``filename``."""
    effects: defaultdict[int | None, Effect] = defaultdict(lambda: Effect.NONE)
    for instruction, following in pairwise(dis.get_instructions(code)):
        line = instruction.positions.lineno if instruction.positions else None
        effects[line] = max(effects[line], _effect(instruction, following))
    return dict(effects)


def _effect(instruction: dis.Instruction, following: dis.Instruction) -> Effect:
    name = instruction.opname
    if name.startswith(_WRITES) and "_FAST" not in name:
        return Effect.WRITES
    if name.startswith("CALL") and following.opname == "POP_TOP":
        return Effect.WRITES  # A call whose result is thrown away is made for its effect.
    if name == "BINARY_OP" and instruction.argrepr.endswith("="):
        return Effect.WRITES  # += may extend a shared list through a local name.
    if name.startswith(("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL")) and instruction.argval in _CHANGING_NAMES:
        return Effect.WRITES
    if name.startswith(_READS):
        return Effect.READS
    return Effect.NONE
