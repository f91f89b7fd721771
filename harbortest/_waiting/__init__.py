"""Who is waiting for what, and the virtual clock that is built on knowing it.

Start with :mod:`.threads`, which has the states of a thread, and :mod:`.clock`, which decides when
time may jump. Most other modules are the patches that keep those states true.
"""
