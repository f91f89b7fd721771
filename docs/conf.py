"""Sphinx's settings. The build needs no network."""

project = "harbortest"
extensions = ["sphinx.ext.autodoc"]
exclude_patterns = ["_build", "examples"]
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
html_theme_options = {"page_width": "1200px"}
