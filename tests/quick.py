"""The inner loop, in about a minute: ``python -m unittest tests.quick``. It leaves out the slowest core tests."""

from tests.core import RUN_ELSEWHERE, load_all_but


def load_tests(loader, tests, pattern):
    return load_all_but(loader, RUN_ELSEWHERE | {"explore", "integrations", "test_stress"})
