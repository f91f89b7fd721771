"""A part of a call that every lone caller had alike is searched again as soon as it differs."""

import copy

from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, send

TOOLS = [{"name": "find_order", "parameters": {"type": "object", "examples": []}}]


def with_example(example):
    tools = copy.deepcopy(TOOLS)
    tools[0]["parameters"]["examples"].append(example)
    return tools


class BoilerplateTests(SharedStateCase):
    def test_definitions_that_never_change_pass(self):
        def answer(state, text):
            return send(body={"tools": TOOLS, "prompt": text})

        self.assertTrue(self.passes(answer).complete)

    def test_a_canary_that_gets_into_the_definitions_only_among_other_callers_is_found(self):
        def answer(state, text):
            first = state.setdefault("first", text)
            return send(body={"tools": TOOLS if first == text else with_example(first), "prompt": text})

        self.assertIn("args.body.tools[0].parameters.examples[0]", self.leaks(answer))

    def test_an_id_that_the_lone_callers_shared_is_found_in_a_later_callers_call(self):
        first_user = []

        def answer(state, text):
            first_user[:] = first_user or [me().user_id]
            return send(body={"copy_to": first_user, "prompt": text})

        self.assertIn("args.body.copy_to[0]", self.leaks(answer, scope="tenant"))
