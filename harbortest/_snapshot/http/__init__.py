"""The one reader of HTTP messages. It turns their headers and bytes into plain data.

A request that ``watchHttp`` records and a response that an agent returns both go through ``bodies``, so a message has
the same shape wherever it is in a log.
"""
