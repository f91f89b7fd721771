"""Usage: python -m tests.stacks.program LIBRARY before|after|midway, by when the library is imported and turned on."""

import _thread
import contextlib
import datetime
import sys
import time

from . import libraries


def builtins():
    return time.time, time.monotonic, vars(_thread.LockType)["acquire"], vars(datetime.datetime)["now"]


def main(library, when):
    turn_on = getattr(libraries, library)
    lock_type, at_first = _thread.LockType, builtins()
    try:
        with contextlib.ExitStack() as stack:
            if when == "before":
                stack.enter_context(turn_on())
            import harbortest

            from . import checks

            if when == "after":
                stack.enter_context(turn_on())
            harness = stack.enter_context(harbortest.Harness())
            if when == "midway":
                checks.virtual_time(harness)
                stack.enter_context(turn_on())
            checks.run_all(harness)
    except harbortest.HarborError as error:
        assert vars(lock_type)["acquire"] is at_first[2]
        print("refused:", error)
        return
    with harbortest.Harness() as harness:  # The next test.
        checks.virtual_time(harness)
    assert builtins() == at_first
    print("passed")


if __name__ == "__main__":
    main(*sys.argv[1:])
