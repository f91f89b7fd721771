"""Prints the tables behind docs/performance.rst. Name some of them to print only those."""

import importlib
import logging
import os
import platform
import sys

# "verdict" is last, since the frameworks that it imports would slow down the small jobs of the others.
TABLES = ["races", "recording", "sizes", "calls", "growth", "bugs", "routes", "verdict"]


def print_table(rows):
    """Print rows, of which the first is the heading, as a reStructuredText table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    for row in [rule, rows[0], rule, *rows[1:], rule, []]:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


if not set(sys.argv[1:]) <= set(TABLES):
    sys.exit(f"The tables are: {', '.join(TABLES)}.")
logging.getLogger().addHandler(logging.NullHandler())  # Frameworks log each injected failure.
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
for name in sys.argv[1:] or TABLES:
    module = importlib.import_module(f"{__package__}.{name}")
    print(f"{name}: {module.__doc__.splitlines()[0]}\n", flush=True)
    print_table(list(module.rows()))
