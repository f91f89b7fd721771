"""Services that callers hold conversations with. Importing this fills ``BUGGY`` and ``CORRECT``."""

from tests.corpus.services import buggy, correct  # noqa: F401
from tests.corpus.services.parts import BUGGY, CORRECT

__all__ = ["BUGGY", "CORRECT"]
