"""Shows how far a long check has got, on a terminal or in a CI job's log."""

import sys
from typing import Self

from ..._patches.real import real

_QUIET_ON_A_TERMINAL = 2.0  # Seconds, like the others.
_BETWEEN_REDRAWS = 0.1
_QUIET_IN_A_LOG = 10.0
_BETWEEN_LINES = 20.0
_ERASE = "\r\x1b[K"


class Progress:
    """A context manager. On a terminal it redraws one line and erases it. Elsewhere it prints plain lines."""

    def __init__(self, check: str) -> None:
        self._check = check
        self._stream = sys.stderr
        self._is_terminal = self._stream is not None and self._stream.isatty()
        self._due = real.monotonic() + (_QUIET_ON_A_TERMINAL if self._is_terminal else _QUIET_IN_A_LOG)
        self._has_shown = False

    def is_due(self) -> bool:
        """Tell whether it is time to show something. A program with no console has no ``stderr``."""
        return self._stream is not None and real.monotonic() >= self._due

    def show(self, text: str) -> None:
        """Show one line."""
        line = f"harbortest: {self._check}: {text}"
        if not self._has_shown:
            self._write("\n")  # The test runner has left its own line open.
            self._has_shown = True
        if self._is_terminal:
            self._write(_ERASE + line)
            self._due = real.monotonic() + _BETWEEN_REDRAWS
        else:
            self._write(line + "\n")
            self._due = real.monotonic() + _BETWEEN_LINES

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._has_shown and self._is_terminal:
            self._write(_ERASE)
