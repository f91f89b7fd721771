"""Makes the view of a snapshot that people see, in which each credential is ``***``. Checks never read this view."""
