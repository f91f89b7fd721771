"""A small Django project. Its cases run in a process of their own, since settings are global."""
