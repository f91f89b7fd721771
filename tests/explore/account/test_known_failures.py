"""A team can list the failures that it knows of, and the gate still stops any other."""

import ast

from harbortest import call_tool, current_run
from tests.explore.support import IsolationCase
from tests.support import failure_of

FAMILIES = ["in_turn", "interleaved"]


def desk(*, forgets_tenant, keeps_current_user):
    def build():
        cache = {}
        state = {}

        def agent(text):
            who = current_run().identity
            state["text"] = text
            call_tool("echo", "thinking")
            if keeps_current_user:
                call_tool("echo", state["text"])
            key = (who.user_id, who.session_id) if forgets_tenant else who
            return cache.setdefault(key, text)

        return agent

    return build


def keys_in(message):
    return ast.literal_eval(f"[{message.partition('add to known=:')[2]}]")


class KnownLeakTests(IsolationCase):
    def check(self, known, **bugs):
        return self.assertIsolated(desk(**bugs), families=FAMILIES, known=known)

    def test_an_empty_list_reports_each_distinct_failure(self):
        message = failure_of(self.check, [], forgets_tenant=True, keeps_current_user=True)
        self.assertRegex(message, r"(?s)^found \d+ distinct failures.*Failure 1: data of.*Failure 2: data of")
        self.assertLessEqual({"leak/in_turn/tenant/output", "leak/interleaved/session/echo"}, set(keys_in(message)))

    def test_the_listed_keys_pass_but_not_as_complete(self):
        bugs = {"forgets_tenant": True, "keeps_current_user": True}
        result = self.check(keys_in(failure_of(self.check, [], **bugs)), **bugs)
        self.assertFalse(result.complete)
        self.assertIn("leak/in_turn/tenant/output", result.skipped["known failures"])

    def test_a_new_bug_beside_a_listed_one_fails(self):
        message = failure_of(self.check, "leak/*/tenant/output", forgets_tenant=True, keeps_current_user=True)
        self.assertEqual({key.rpartition("/")[2] for key in keys_in(message)}, {"echo"})

    def test_a_listed_failure_that_is_fixed_fails(self):
        message = failure_of(self.check, ["leak/*/tenant/output"], forgets_tenant=False, keeps_current_user=False)
        self.assertRegex(message, r"(?s)did not occur.*leak/\*/tenant/output")

    def test_one_that_a_budget_kept_out_of_reach_is_only_noted(self):
        build = desk(forgets_tenant=False, keeps_current_user=True)
        result = self.assertIsolated(build, max_scenarios=1, known=["leak/interleaved/*"])
        self.assertIn("before these known failures were seen", str(result))

    def test_an_agent_that_does_not_work_alone_cannot_be_listed(self):
        self.assertFails("raised with no fault", lambda: lambda text: 1 / 0, known=["*"])

    def test_entries_must_be_strings(self):
        with self.assertRaisesRegex(TypeError, "as strings"):
            self.check([3], forgets_tenant=False, keeps_current_user=False)


class KnownSweepTests(IsolationCase):
    def test_a_listed_fault_passes_and_another_does_not(self):
        def agent(text):
            return call_tool("echo", text)

        def sweep(known):
            return self.assertSurvivesFaults(lambda: self.runOnce(agent, "hi"), errors="timeout", known=known)

        keys = keys_in(failure_of(sweep, []))
        self.assertIn("failed/one_fault/echo:lost", keys)
        self.assertFalse(sweep(keys).complete)
        self.assertEqual(keys_in(failure_of(sweep, keys[1:])), keys[:1])
