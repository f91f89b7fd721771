"""Writes what a passing check tried, as a page and as JSON, so that a green job leaves a record."""

import json
import os
import uuid
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._checks.failure import Table
from .page import REPORT_DIR, summary_page


def write_pass(title: str, summary: str, tables: Sequence[Table], facts: Mapping[str, object]) -> None:
    """Write both files, if a folder is set."""
    folder = os.environ.get(REPORT_DIR)
    if not folder:
        return
    name = f"pass-{uuid.uuid4().hex[:16]}"
    rows = {table.title: [dict(zip(table.columns, row, strict=True)) for row in table.rows] for table in tables}
    try:
        os.makedirs(folder, exist_ok=True)
        Path(folder, f"{name}.html").write_text(summary_page(title, summary, tables), encoding="utf-8")
        Path(folder, f"{name}.json").write_text(json.dumps({**facts, "tables": rows}, indent=2), encoding="utf-8")
    except OSError as error:  # The verdict stands without its record.
        warnings.warn(f"No report could be written in {REPORT_DIR}: {error}", stacklevel=2)
