"""The rule that no caller's data reaches another: finding it, letting off what is allowed, and reporting the rest."""
