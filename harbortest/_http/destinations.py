"""Where a request goes, in a form on which two libraries agree."""

import re
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

_SEGMENT_WITH_A_DIGIT = re.compile(r"[^/]*\d[^/]*")


class Destination(NamedTuple):
    """A request's method, host and path."""

    method: str
    host: str | None
    path: str

    @classmethod
    def of(cls, method: str, url: str) -> Self:
        """Return the destination of a request."""
        parts = urlsplit(url)
        return cls(method, parts.hostname, unquote(parts.path) or "/")

    def without_ids(self) -> Self:
        """Return what is equal for ``/orders/17/refund`` and ``/orders/18/refund``."""
        return self._replace(path=_SEGMENT_WITH_A_DIGIT.sub("*", self.path))
