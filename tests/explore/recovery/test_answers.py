"""A damaged answer says so."""

from contextlib import suppress

from harbortest import call_tool
from tests.explore.recovery.support import RecoveryCase, or_else


def joining(on_error):
    def agent(text):
        pieces = []
        try:
            for piece in call_tool("stream", text):
                pieces.append(piece)
        except Exception:
            return on_error("".join(pieces))
        return "".join(pieces)

    return lambda: agent


class DamagedAnswerTests(RecoveryCase):
    def test_a_part_of_a_stream_that_passes_for_the_whole_fails(self):
        self.assertFails("words of stream missing.*'bleach'.*optional=", joining(lambda part: part))

    def test_any_new_word_or_none_passes(self):
        self.assertPasses(joining(lambda part: f"{part} [interrupted]"))
        self.assertPasses(joining(lambda part: None))

    def test_an_optional_stream_may_be_left_out(self):
        self.assertPasses(joining(lambda part: part), optional=["stream"])

    def test_a_restart_that_streams_the_start_again_fails(self):
        def agent(text):
            with suppress(ConnectionError):
                yield from call_tool("stream", text)
                return
            yield from call_tool("stream", text)

        self.assertFails("part of the answer twice.*'Never', 'mix'", lambda: agent)

    def test_a_briefer_model_may_stand_in(self):
        def backup(text):
            yield "Never mix it."

        def agent(text):
            with suppress(Exception):
                return "".join(call_tool("stream", text))
            return "".join(call_tool("backup", text))

        self.catalog.register(backup)
        self.assertPasses(lambda: agent)

    def test_a_plain_tools_part_may_be_left_out(self):
        self.assertPasses(lambda: lambda text: ["Topics", *or_else([], "search", text)])

    def test_a_cut_stream_is_judged_only_on_request_and_if_it_has_an_end_mark(self):
        def events(text):
            yield from ({"text": "Never mix "}, {"text": "with bleach."}, {"finish": "stop"})

        def agent(text):
            return "".join(event.get("text", "") for event in call_tool("events", text))

        self.catalog.register(events)
        self.assertPasses(lambda: agent)
        self.assertFails("words of events missing", lambda: agent, errors=["cut_short"])
        self.assertPasses(lambda: lambda text: "".join(call_tool("stream", text)), errors=["cut_short"])
