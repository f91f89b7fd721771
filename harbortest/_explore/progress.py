"""One line of progress, for a person who is watching a long exploration."""

from typing import Self, TextIO

from .._context.real import real

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


class Progress:
    """Draws on a terminal alone, and erases its line at the end."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream if stream is not None and stream.isatty() else None
        self._due = real.monotonic() + _QUIET_SECONDS
        self._has_drawn = False

    def show(self, done: int, family: str) -> None:
        """Redraw the line, if it is time to."""
        if self._stream is not None and real.monotonic() >= self._due:
            # The first drawing takes a new line, to keep what the test runner has written.
            start = _ERASE if self._has_drawn else "\n"
            print(f"{start}harbortest: scenario {done} ({family})", end="", file=self._stream, flush=True)
            self._due, self._has_drawn = real.monotonic() + _REDRAW_SECONDS, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._has_drawn:
            print(_ERASE, end="", file=self._stream, flush=True)
