"""Timing. A job takes a count, does its own set-up, and returns the seconds that so many operations took."""

import gc
import statistics
import time
import tracemalloc


def timed(operation, count=1):
    start = time.perf_counter()
    for _ in range(count):
        operation()
    return time.perf_counter() - start


def side_by_side(ours, theirs, count, rounds=15):
    """Return the median seconds of one operation for each, and the median of their ratios, round by round."""
    pairs = []
    for round in range(rounds + 1):
        pair = {}
        for job in (ours, theirs) if round % 2 else (theirs, ours):
            gc.collect()
            pair[job] = job(count) / count
        pairs.append((pair[ours], pair[theirs], pair[ours] / pair[theirs]))
    return [statistics.median(column) for column in zip(*pairs[1:], strict=True)]  # The first warms up.


def peak_bytes(operation):
    gc.collect()
    tracemalloc.start()
    try:
        operation()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds):
    for unit, scale in (("µs", 1e6), ("ms", 1e3), ("s", 1)):
        if seconds * scale < 999.5 or unit == "s":
            return f"{seconds * scale:.3g} {unit}"
    raise AssertionError
