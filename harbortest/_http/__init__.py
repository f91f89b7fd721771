"""Records and fails HTTP requests, whichever client makes them.

``clients`` has a module for each library, which describes a request as a ``Transfer`` and gives it to
``carrying.carry``. That makes it a call, named by ``routes``. ``models`` hands a watched model's fault to its requests.
"""
