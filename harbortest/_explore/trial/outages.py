"""Tells a retry that will never end from one that is only patient."""

_MANY_ATTEMPTS = 200
_ATTEMPTS_A_USUAL_CALL = 10  # A batch of many calls may rightly retry each a few times.
_TOO_MANY_ATTEMPTS = 10_000
_LONGEST_RETRYING_SECONDS = 3600.0  # A policy that is bounded by time gives up well within this.


def is_endless(attempts: int, usual_calls: int, seconds: float) -> bool:
    """Judge ``attempts`` in ``seconds`` at a tool that is down, and that usually gets ``usual_calls``."""
    if attempts < max(_MANY_ATTEMPTS, _ATTEMPTS_A_USUAL_CALL * usual_calls):
        return False
    return seconds > _LONGEST_RETRYING_SECONDS or attempts >= _TOO_MANY_ATTEMPTS
