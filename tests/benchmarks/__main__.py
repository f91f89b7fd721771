"""Prints the tables of docs/performance.rst. Name some of them to print only those."""

import os
import platform
import sys

from . import frameworks, growth, peers, wire

TABLES = {"peers": peers.rows, "growth": growth.rows, "frameworks": frameworks.rows, "wire": wire.rows}


def print_table(rows):
    """Print rows, of which the first is the heading, as a reStructuredText table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    for row in [rule, rows[0], rule, *rows[1:], rule, []]:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
if not TABLES.keys() >= set(sys.argv[1:]):
    sys.exit(f"The tables are: {', '.join(TABLES)}.")
for name in sys.argv[1:] or TABLES:
    print_table(list(TABLES[name]()))
