"""Reads which errors the ``except`` clauses around a line name. It runs none of the user's code."""

import ast
import asyncio
import functools
import inspect
import linecache
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from ..._context.sites import is_user_frame, name_line
from ..._tools.call import Call
from ..._tools.failures import build_error
from ..account.account import Account


class Handler(NamedTuple):
    """One type that an ``except`` clause names. A bare clause names ``BaseException``."""

    catches: type[BaseException]
    where: str


def handlers_around(frame: FrameType, line: int) -> Iterator[Handler]:
    """Yield the handlers that guard a line of one frame, in the order in which Python tries them."""
    code = frame.f_code
    for block in _try_blocks(code.co_filename):
        is_in_this_function = block.lineno >= code.co_firstlineno
        if is_in_this_function and block.body[0].lineno <= line <= (block.body[-1].end_lineno or 0):
            for clause in block.handlers:
                named = BaseException if clause.type is None else _value_of(clause.type, frame)
                for kind in _exception_types(named):
                    yield Handler(kind, name_line(code, clause.lineno).where)


@functools.lru_cache(maxsize=256)
def _try_blocks(filename: str) -> list[ast.Try | ast.TryStar]:
    """Return a file's ``try`` statements. Of two that are nested, the inner comes first."""
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:  # It is a template, or has been edited since it was imported.
        return []
    blocks = [node for node in ast.walk(tree) if isinstance(node, ast.Try | ast.TryStar)]
    return sorted(blocks, key=lambda block: block.lineno, reverse=True)


def _value_of(node: ast.expr, frame: FrameType) -> object:
    """Return what a name, a dotted name or a tuple of them stands for, and ``None`` for any other expression."""
    if isinstance(node, ast.Tuple):
        return tuple(_value_of(item, frame) for item in node.elts)
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value_of(node.value, frame), node.attr, None)
    if not isinstance(node, ast.Name):
        return None
    code = frame.f_code
    if node.id in (*code.co_varnames, *code.co_freevars, *code.co_cellvars):
        return frame.f_locals.get(node.id)
    return frame.f_globals.get(node.id, frame.f_builtins.get(node.id))


def _exception_types(named: object) -> Iterator[type[BaseException]]:
    if isinstance(named, tuple):
        for item in named:
            yield from _exception_types(item)
    elif isinstance(named, type) and issubclass(named, BaseException):
        yield named


class LibraryHandlers:
    """The handlers around one check's calls that no built-in fault can reach.

    Say that ``insert`` is called under ``except sqlite3.OperationalError``. A fault makes it raise a ``TimeoutError``,
    so that handler never runs, and a pass says nothing about it.
    """

    def __init__(self) -> None:
        self.is_learning = True
        """Whether the trials with no fault are still being played."""
        self._by_tool: defaultdict[str, dict[Handler, None]] = defaultdict(dict)
        self._raised: defaultdict[str, set[type[BaseException]]] = defaultdict(set)

    def note_usual(self, call: Call) -> None:
        """Read the handlers around a call that is about to begin. A request raises its library's errors anyway."""
        if self.is_learning and call.exchange.is_plain and call.spec.kind != "memory":
            self._by_tool[call.spec.name].update(dict.fromkeys(_library_handlers_on_the_stack()))

    def note_failed(self, call: Call) -> None:
        """Note what a fault has made a call raise."""
        if call.error is not None:
            self._raised[call.spec.name].add(type(call.error))

    def types_around(self, tool: str) -> list[type[BaseException]]:
        """Return the types that the handlers around a tool's calls name, if an error of each can be made up."""
        kinds = dict.fromkeys(handler.catches for handler in self._by_tool.get(tool, ()))
        return [kind for kind in kinds if _can_be_made_up(kind)]

    def all_types(self) -> list[type[BaseException]]:
        """Return the types around any tool's calls."""
        return [kind for tool in self._by_tool for kind in self.types_around(tool)]

    def report_unreached(self, account: Account) -> None:
        """Name each handler that none of its tool's faults has reached."""
        for tool, raised in self._raised.items():
            for handler in self._by_tool.get(tool, ()):
                if not any(issubclass(kind, handler.catches) for kind in raised):
                    account.narrowed(
                        tool,
                        f"no fault reached the handler of {handler.catches.__name__} at {handler.where}. If {tool} "
                        "raises that, say so with errors= in watch or register",
                    )


def made_up(kind: type[BaseException]) -> BaseException:
    """Return an error of any type. If that needs arguments of its own, the error lacks the attributes that they set."""
    try:
        return build_error(kind, "simulated failure")
    except Exception:  # Its constructor wants other arguments. The type alone still reaches the handler.
        return kind.__new__(kind)


def _can_be_made_up(kind: type[BaseException]) -> bool:
    try:
        str(made_up(kind))
    except Exception:  # It would crash any handler that logs it. A sweep names that handler as unreached.
        return False
    return True


def _library_handlers_on_the_stack() -> Iterator[Handler]:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if frame.f_code is asyncio.Handle._run.__code__:
            return  # What runs the loop gets no error of a task.
        if not is_user_frame(frame):
            continue
        handlers = list(handlers_around(frame, line))
        for handler in handlers:
            if handler.catches.__module__ != "builtins" and issubclass(handler.catches, Exception):
                yield handler
        if any(issubclass(ConnectionError, handler.catches) for handler in handlers):
            return  # The handlers further out are for what this one raises.
