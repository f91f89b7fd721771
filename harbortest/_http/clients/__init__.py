"""One module for each family of HTTP clients. Its ``install(watches, library)`` sends their requests to ``carry``."""
