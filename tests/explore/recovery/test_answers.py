"""A damaged answer says so."""

import uuid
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

    def test_a_restart_is_found_though_it_joins_two_words_and_the_first_item_is_empty(self):
        def tokens(text):
            yield from ("", "Never", " mix", " them")

        def agent(text, keeps_the_start):
            pieces = []
            with suppress(ConnectionError):
                for piece in call_tool("tokens", text):
                    pieces.append(piece)
                return "".join(pieces)
            if not keeps_the_start:
                pieces.clear()
            return "".join([*pieces, *call_tool("tokens", text)])

        self.catalog.register(tokens)
        self.assertFails("part of the answer twice", lambda: lambda text: agent(text, True))
        self.assertPasses(lambda: lambda text: agent(text, False))

    def test_half_a_word_and_missing_numbers_of_pieces_tell_a_client_nothing(self):
        def tokens(text):
            yield from ("Nev", "er m", "ix")

        def agent(text, on_error):
            pieces = []
            try:
                for piece in call_tool("tokens", text):
                    pieces.append(piece)
            except Exception:
                pieces.append(on_error)
            return {"text": "".join(pieces), "pieces": list(range(len(list(filter(None, pieces)))))}

        self.catalog.register(tokens)
        self.assertFails("words of tokens missing", lambda: lambda text: agent(text, ""), errors=["5xx"])
        self.assertPasses(lambda: lambda text: agent(text, " [interrupted]"))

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


class LaterAnswerTests(RecoveryCase):
    def test_a_job_that_is_done_with_half_of_its_text_fails(self):
        def make_agent(status_after_an_error):
            job = {}

            def agent(request):
                if request == "read":
                    return dict(job)
                job.update(status="done", text="")
                try:
                    for piece in call_tool("stream", request):
                        job["text"] += piece
                except Exception:
                    job["status"] = status_after_an_error
                return "Accepted."

            return agent

        def chat(who):
            yield "start"
            yield "read"

        self.assertFails("words of stream missing", lambda: make_agent("done"), chat)
        self.assertPasses(lambda: make_agent("failed"), chat)

    def test_a_buffer_that_a_broken_stream_leaves_full_fails(self):
        def make_agent(starts_afresh):
            pieces = []

            def agent(text):
                if starts_afresh:
                    pieces.clear()
                pieces.extend(call_tool("stream", text))
                answer = "".join(pieces)
                pieces.clear()
                return answer

            return agent

        self.assertFails("a later answer has in it.*'Never'", lambda: make_agent(False))
        self.assertPasses(lambda: make_agent(True))

    def test_a_transcript_may_keep_the_broken_answer(self):
        def make_agent():
            transcripts = {}

            def agent(request):
                thread, text = request
                transcript = transcripts.setdefault(thread, [])
                transcript += [text, ""]
                for piece in call_tool("stream", text):
                    transcript[-1] += piece
                return list(transcript)

            return agent

        def chat(who):
            thread = uuid.uuid4().hex
            yield thread, "Hello"
            yield thread, "Again"

        self.assertPasses(make_agent, chat)
