"""Which code is the user's, and where in it something happened."""

import functools
import linecache
import os
import re
import sys
import threading
from types import CodeType, FrameType
from typing import Any, TypeAlias

Site: TypeAlias = tuple[CodeType, int]
"""A code object and an offset in it: cheaper to take than a line number."""

KIT = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<harbortest")
_NOT_THE_USERS = (*KIT, os.path.dirname(threading.__file__) + os.sep, "<frozen", "<attrs", "<sqlalchemy", "<string>")
_LONGEST_LINE_NAME = 40
_MOST_NAMES = 10_000
_INSTALLED = {"site-packages", "dist-packages"}


class _UserFiles(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        verdict = not filename.startswith(_NOT_THE_USERS) and _INSTALLED.isdisjoint(filename.split(os.sep))
        self[filename] = verdict
        return verdict


is_user_file = _UserFiles()


def is_user_frame(frame: FrameType) -> bool:
    """Tell whether a frame runs the user's code. Of code with no file, only a ``python -c`` program is that."""
    code = frame.f_code
    if code.co_filename == "<string>":
        return frame.f_globals.get("__name__") == "__main__" and "__create_fn__" not in code.co_qualname
    return is_user_file[code.co_filename]


def calling_site(skip: int) -> Site | None:
    """Return the innermost place in the user's code, at least ``skip`` frames above the caller."""
    try:
        frame: Any = sys._getframe(skip + 1)
    except ValueError:
        return None
    while frame is not None:
        if is_user_frame(frame):
            return frame.f_code, frame.f_lasti
        frame = frame.f_back
    return None


def defining_site(function: object) -> Site | None:
    """Return where a function, method, partial or callable object is defined."""
    for candidate in (function, getattr(function, "func", None), type(function).__call__):
        code = getattr(candidate, "__code__", None)
        if isinstance(code, CodeType) and is_user_file[code.co_filename]:
            return code, -1
    return None


def describe_site(site: Site) -> str:
    """Return a site as ``shop/support.py:41 in answer``."""
    code, _ = site
    filename = code.co_filename.removeprefix(os.getcwd() + os.sep)
    return f"{filename}:{_line_of(site)} in {code.co_name}"


class LineName(str):
    """A line's function and words, as ``answer:return_self.reply``. Unlike its number, they survive an edit."""

    where: str
    """The line as a message shows it: ``support.py:41``."""


_site_names: dict[tuple[int, int], tuple[CodeType, LineName]] = {}
"""By the code's ``id``, since hashing code is slow, and the offset. An entry keeps its code, and so its id."""


def name_site(site: Site) -> LineName:
    """Return the name of a site's line."""
    code, offset = site
    known = _site_names.get((id(code), offset))
    if known is None:
        if len(_site_names) >= _MOST_NAMES:
            _site_names.clear()
        known = _site_names[id(code), offset] = code, name_line(code, _line_of(site))
    return known[1]


def name_line(code: CodeType, line: int) -> LineName:
    """Return the name of a line of a function."""
    return _name_line(code.co_filename, code.co_name, code.co_firstlineno, line)


@functools.lru_cache(maxsize=_MOST_NAMES)
def _name_line(filename: str, function: str, first_line: int, line: int) -> LineName:
    statement = linecache.getline(filename, line).partition("  #")[0]
    words = "_".join(re.findall(r"[\w.]+", statement, re.ASCII))[:_LONGEST_LINE_NAME]
    name = LineName(f"{function}:{words or line - first_line}")  # Code that has no file has no words.
    name.where = f"{os.path.basename(filename)}:{line}"
    return name


def _line_of(site: Site) -> int:
    code, offset = site
    for start, end, line in code.co_lines():
        if start <= offset < end and line:
            return line
    return code.co_firstlineno
