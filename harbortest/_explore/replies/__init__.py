"""Requests and replies as data: the parts that every check shares. They import nothing else of ``_explore``.

``places`` reads and replaces the values inside any object. ``handles`` finds the ids in a request and swaps them.
``facts`` tells what a reply says and what has changed in it, and ``wording`` compares an answer with the usual ones.
"""
