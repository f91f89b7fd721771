"""Model-written agents, buggy and correct, and a test of the verdict on each.

To add one, write its builder in ``agents`` under ``@found_by(family)`` or ``@correct``, or in ``services`` if it needs
a conversation. Its tests then exist. To run them: ``python -m unittest discover -t . -s tests/corpus -k NAME``.
"""
