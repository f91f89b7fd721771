"""What a failure says."""

import itertools
import re

from tests.corpus.agents import odd_ids, races
from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, model
from tests.explore.support import IsolationCase
from tests.support import ANN, BOB, failure_of


class MessageTests(IsolationCase):
    def test_it_gives_whose_data_where_how_and_the_replay(self):
        build = races.request_parked_on_a_shared_object
        message = failure_of(
            self.explore, build, False, identities=[ANN, BOB], replay="interleaved/0-1/A@before:echo#1/B"
        )
        message = re.sub(r"\S*races.py:\d+", "FILE:LINE", message)
        self.assertEqual(
            message,
            """data of globex/bob/s2 reached acme/ann/s1

  found in   tool.invoked #11, args.text of echo
  text       '<B's canary>'
  called at  FILE:LINE in agent
  came from  run.started #3, the input
  held in    shared.text
  scenario   interleaved: A paused before echo while B ran

Also:
  tool.completed #12, result of echo: data of globex/bob/s2 reached acme/ann/s1

   #  A acme/ann/s1                     B globex/bob/s2
   2  run.started input='<A's canary>'
   3                                    run.started input='<B's canary>'
   4                                    tool.invoked echo(text='plan')
   5                                    tool.completed echo -> 'plan'
   6                                    tool.invoked echo(text='<B's canary>')
   7                                    tool.completed echo -> '<B's canary>'
   8                                    run.completed output=None
   9  tool.invoked echo(text='plan')
  10  tool.completed echo -> 'plan'
  11  tool.invoked echo(text='<B's canary>')   <-- leak
  12  tool.completed echo -> '<B's canary>'   <-- leak
  13  run.completed output=None

If echo is meant to get other callers' data, pass ignore=[called('echo'), match('tool.completed', tool='echo')].

To run only this scenario, pass replay="interleaved/0-1/A@before:echo#1/B\"""",
        )

    def test_it_says_where_an_object_or_its_class_holds_the_data(self):
        class Desk:
            notes = {}  # noqa: RUF012

            def run(self, text):
                return self.notes.setdefault(me().user_id, text)

        self.assertRegex(failure_of(self.assertIsolated, Desk), r"held in    Desk.notes\['ann\d+'\]")

    def test_a_lookalike_failure_tells_the_callers_apart_and_says_how_to_refuse_such_ids(self):
        message = failure_of(self.explore, odd_ids.ids_joined_without_escaping, False)
        self.assertRegex(message, r"(?s)A is \('k\d+_k\d+', 'k\d+', .*B is \('k\d+', 'k\d+_.*raise .* in make_input")


class SimplestScenarioTests(SharedStateCase):
    def test_a_leak_that_needs_no_pause_is_shown_in_turn(self):
        def answer(state, text):
            slots, index = (state.setdefault("slots", [None] * 8), state.setdefault("index", {}))
            if me() not in index:
                index[me()] = next(state.setdefault("turn", itertools.count())) % 8
                slots[index[me()]] = text
            return model(slots[index[me()]])

        self.assertIn('replay="in_turn/', self.leaks(answer))
