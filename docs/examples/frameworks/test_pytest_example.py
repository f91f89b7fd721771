import pytest

from harbortest import Harness, called


@pytest.fixture
def harbor():
    with Harness() as harness:
        yield harness


def look_up(text):
    return text.upper()


def test_the_agent_looks_it_up(harbor):
    harbor.watch(look_up)
    result = harbor.run_once(lambda text: look_up(text), "tea")
    harbor.assert_sequence(result, [called("look_up", text="tea")])


def test_callers_never_see_each_other(harbor):
    harbor.watch(look_up)
    harbor.assert_isolated(lambda: look_up)
