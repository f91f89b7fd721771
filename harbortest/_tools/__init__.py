"""Tools: the catalog, watches, faults, and the one path that every recorded call takes."""
