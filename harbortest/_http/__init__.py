"""Records and fails HTTP requests, whichever client makes them.

``clients`` has a module for each library, which describes a request as an ``OutgoingRequest`` and gives it to
``calls.make_call``. That makes it a call, named by ``routes``. ``delegating`` gives a watched model's fault to
its requests, and ``functions`` chooses the plain functions for which an exploration does the same.
"""
