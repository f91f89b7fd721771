"""Turns any value into plain data that later changes can't alter. It is what an event holds, and what checks search.

``snapshot`` walks the value. ``readers`` chooses how each class is read, with what ``classes``, ``libraries`` and
``http`` know. ``values`` has the few kinds of value, besides plain data, that a snapshot can hold.
"""
