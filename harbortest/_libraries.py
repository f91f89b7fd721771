"""Which releases of other libraries the kit can watch, and how it gets at their private names.

A release is judged when the library is used, never because it is installed or imported:

- One that is older than the tested range is refused.
- One that is newer is used if it has every name that the kit needs, so that a team isn't stopped on the day
  that its framework ships. Each such name is fetched with :func:`hook`, so that a release which has lost one
  gives an error and not an empty log.
"""

import importlib
import re
from importlib import metadata
from typing import Any, NamedTuple

from ._errors import HarborError

SUPPORTED = {
    "aiohttp": "3.12.1",
    "django": "4.2",
    "fastmcp": "3.0",
    "httpx": "0.25.2",
    "httpx2": "2.0",
    "langchain-core": "1.0",
    "langgraph": "1.0",
    "mcp": "1.10",
    "openai": "1.66",
    "openai-agents": "0.19.2",
    "pydantic-ai-slim": "1.78",
    "requests": "2.30",
    "urllib3": "1.26",
}
"""The oldest release of each library, by the name that pip knows. The extras in setup.cfg say the same."""

_USE_WATCH_HTTP = "use watchHttp(), which records and fails the requests of any SDK, and watch your own functions"


class UnsupportedRelease(HarborError):
    """A library is too old, or lacks a name that the kit needs."""


def is_supported(library: str, version: str) -> bool:
    """Tell whether a release is new enough. None is too new."""
    return _release_numbers(version) >= _release_numbers(SUPPORTED[library])


def require(library: str, version: str | None = None, *, instead: str = _USE_WATCH_HTTP) -> None:
    """Refuse a release, by default the installed one, that is too old. ``instead`` is what else the user can do."""
    version = version or _installed_version(library)
    # A copy that pip didn't install has no version. Like a new release, it is judged by the names that it has.
    if version is not None and not is_supported(library, version):
        raise UnsupportedRelease(
            f"harbortest can't watch {library} {version}. Install '{library}>={SUPPORTED[library]}', or {instead}."
        )


def hook(owner: object, name: str, library: str, *, instead: str = _USE_WATCH_HTTP) -> Any:
    """Return ``owner.name``, without which watching would miss calls. ``library`` is the name that pip knows."""
    try:
        return getattr(owner, name)
    except AttributeError:
        owner_name = getattr(owner, "__name__", type(owner).__name__)
        raise _missing(f"{owner_name}.{name}", library, instead) from None


class Library(NamedTuple):
    """One library's names, for a module that needs many of them."""

    name: str
    """The name that pip knows."""
    package: str
    """The name by which it is imported."""
    instead: str = _USE_WATCH_HTTP
    """What the user can do about a release that can't be used, besides installing another."""

    def require(self, version: str | None = None) -> None:
        """Refuse a release that is too old."""
        require(self.name, version, instead=self.instead)

    def attribute(self, owner: object, name: str) -> Any:
        """Return ``owner.name``, or refuse the release."""
        return hook(owner, name, self.name, instead=self.instead)

    def load(self, path: str) -> Any:
        """Return a module such as ``"tools.base"``, or a name in one such as ``"tools.base:BaseTool.run"``."""
        module, _, names = path.partition(":")
        full_name = f"{self.package}.{module}".rstrip(".")
        try:
            found = importlib.import_module(full_name)
        except ImportError as error:
            raise _missing(full_name, self.name, self.instead) from error
        if names:
            for name in names.split("."):
                found = self.attribute(found, name)
        return found


def _missing(name: str, library: str, instead: str) -> UnsupportedRelease:
    version = _installed_version(library) or "as installed"
    return UnsupportedRelease(
        f"harbortest needs {name}, which {library} {version} doesn't have. Install another version, or {instead}."
    )


def _installed_version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _release_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
