"""Real time and real locks."""

from .._patches.real import RealLock, real

__all__ = ["RealLock", "real"]
