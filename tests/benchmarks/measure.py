"""Measuring, always in CPU time of this process, which other work on the machine disturbs least."""

import gc
import statistics
import time
import tracemalloc


def cpu_seconds(operation, count=1):
    """Return the mean cost of an operation, on all threads."""
    start = time.process_time()
    for _ in range(count):
        operation()
    return (time.process_time() - start) / count


def side_by_side(*jobs, rounds):
    """Let jobs take turns, and return the median for each. A job does its own set-up, and returns its seconds."""
    seconds = [[] for _ in jobs]
    for _ in range(rounds):
        for job, found in zip(jobs, seconds, strict=True):
            gc.collect()
            found.append(job())
    return [statistics.median(found) for found in seconds]


def peak_bytes(operation):
    gc.collect()
    tracemalloc.start()
    try:
        operation()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds):
    if seconds < 0.001:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
