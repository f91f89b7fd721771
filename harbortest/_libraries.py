"""Which versions of other libraries the kit can watch, and how it takes hold of their insides."""

import re
from importlib import metadata
from typing import Any

from ._errors import HarborError

SUPPORTED = {
    "aiohttp": ("3.12.1", "4"),
    "fastmcp": ("3.0", "5"),
    "httpx": ("0.25.2", "1"),
    "httpx2": ("2.0", "3"),
    "langchain-core": ("1.0", "2"),
    "langgraph": ("1.0", "2"),
    "mcp": ("1.10", "3"),
    "openai": ("1.66", "4"),
    "openai-agents": ("0.19.2", "0.31"),
    "pydantic-ai-slim": ("1.78", "3"),
    "requests": ("2.30", "3"),
    "urllib3": ("1.26", "3"),
}
"""By the name that pip knows: the oldest version, and the first that is too new. setup.cfg has the same ranges."""

_USE_THE_WIRE = "use watchHttp(), which records and fails the requests of any SDK, and watch your own functions"


def is_supported(library: str, version: str) -> bool:
    """Tell whether a version is in the library's range."""
    oldest, too_new = SUPPORTED[library]
    return _numbers(oldest) <= _numbers(version) < _numbers(too_new)


def require(library: str, version: str | None = None, *, instead: str = _USE_THE_WIRE) -> None:
    """Refuse a library whose version, by default the installed one, is outside its range."""
    version = version or metadata.version(library)
    if not is_supported(library, version):
        oldest, too_new = SUPPORTED[library]
        raise HarborError(
            f"harbortest can't watch {library} {version}. Install '{library}>={oldest},<{too_new}', or {instead}."
        )


def hook(owner: Any, name: str, library: str) -> Any:
    """Return ``owner.name``, without which watching would miss calls. ``library`` is the name that pip knows."""
    try:
        return getattr(owner, name)
    except AttributeError:
        holder = getattr(owner, "__name__", type(owner).__name__)
        raise HarborError(
            f"harbortest needs {holder}.{name}, which {library} {metadata.version(library)} doesn't have. "
            f"Install another version, or {_USE_THE_WIRE}."
        ) from None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
