"""Makes one test for each agent, so that a failure names its agent and can be run again alone."""


def for_each(builders):
    """Give the class a ``test_<agent>`` for each builder, which calls its ``check(build)``."""

    def add_tests(case):
        for build in builders:
            name = f"test_{build.__name__}"
            assert not hasattr(case, name), f"two agents are named {build.__name__}"
            setattr(case, name, _test_of(build))
        return case

    return add_tests


def _test_of(build):
    return lambda self: self.check(build)
