"""One module for each HTTP client. Its ``install(watches, library)`` sends its requests to ``make_call``."""
