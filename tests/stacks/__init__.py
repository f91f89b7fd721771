"""The kit beside libraries that patch the same things as it does. Each test has a process of its own."""
