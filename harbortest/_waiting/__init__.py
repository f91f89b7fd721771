"""Who is waiting for what, and the virtual clock that is built on knowing it."""
