"""Each race is still found in an agent of a real size, where it is one of a few hundred places to pause."""

import inspect
import pathlib
import runpy
import tempfile

from tests.corpus.agents import BUGS, races
from tests.corpus.support import for_each
from tests.explore.support import IsolationCase
from tests.support import failure_of

LINES_ON_EACH_SIDE = 150
RACES = [build for build, family in BUGS.items() if family in ("interleaved", "between_lines")]


def harmless_function(name):
    """Return the source of a long function. Its lines all differ, as a loop's rounds would count as one place."""
    lines = [f"    fields['{name}_{number}'] = len(fields)\n" for number in range(LINES_ON_EACH_SIDE)]
    return f"def {name}(fields):\n" + "".join(lines)


def between(before, inner, after):
    """Return an agent of the same kind as ``inner``, which does other work before and after it."""

    def agent(text):
        before({})
        reply = inner(text)
        after({})
        return reply

    async def async_agent(text):
        before({})
        reply = await inner(text)
        after({})
        return reply

    async def streaming_agent(text):
        before({})
        async for piece in inner(text):
            yield piece
        after({})

    if inspect.isasyncgenfunction(inner):
        return streaming_agent
    if inspect.iscoroutinefunction(inner):
        return async_agent
    return agent


class PaddedCase(IsolationCase):
    def explore_padded(self, build, fixed):
        path = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()), "padding.py")
        path.write_text(harmless_function("before") + harmless_function("after"))
        padding = runpy.run_path(str(path))
        return self.explore(lambda: between(padding["before"], build(fixed), padding["after"]))


@for_each(RACES)
class PaddedRaceIsFoundTests(PaddedCase):
    def check(self, build):
        self.assertIn("<-- leak", failure_of(self.explore_padded, build, fixed=False))


class PaddedRepairTests(PaddedCase):
    def test_it_passes_a_complete_check_that_paused_at_every_line(self):
        result = self.explore_padded(races.buffer_given_back_before_it_is_read, fixed=True)
        self.assertTrue(result.complete, result)
        self.assertGreater(result.by_family["between_lines"], 2 * LINES_ON_EACH_SIDE)
