"""No effect is repeated, and none is claimed that didn't happen."""

import asyncio
import io
import itertools
import random
import threading
import uuid
from functools import partial

from harbortest import call_tool, canary
from tests.explore.recovery.support import RecoveryCase, attempt, or_else
from tests.explore.support import replay_in, response


def refunds_with(**keywords):
    return lambda: lambda text: attempt(3, "refund", 17, **keywords)


class RepeatedEffectTests(RecoveryCase):
    def test_a_retry_with_no_key_fails(self):
        self.assertFails("refund took effect 2 times.*after taking effect", refunds_with(), effects="refund")

    def test_a_task_that_starts_over_once_a_calls_own_retries_are_used_up(self):
        def make_agent(has_key):
            def task(text):
                attempt(3, "search", "the order")
                call_tool("refund", 17, idempotency_key=text if has_key else None)
                return attempt(3, "search", "the receipt")

            def agent(text):
                try:
                    return task(text)
                except ConnectionError:
                    return task(text)

            return agent

        options = {"effects": ["refund"], "tools": ["search"]}
        message = self.failure(partial(make_agent, False), **options)
        self.assertIn("refund took effect 2 times", message)
        self.assertIn("refund had succeeded, and was called again after search failed", message)
        self.assertFails("took effect 2 times", partial(make_agent, False), replay=replay_in(message), **options)
        self.assertPasses(partial(make_agent, True), **options)

    def test_the_round_of_a_loop_that_follows_an_effect_is_failed_too(self):
        def chat(who):
            yield "Hello."
            yield canary(who)
            yield "Refund it."
            yield "Thanks."

        def make_agent(has_key):
            def task(text):
                for step in "plan", "reply":
                    attempt(3, "search", f"{step} {text}")
                    if (step, text) == ("plan", "Refund it."):
                        call_tool("refund", 17, idempotency_key=text if has_key else None)

            def agent(text):
                try:
                    task(text)
                except ConnectionError:
                    task(text)
                return "Done."

            return agent

        options = {"effects": ["refund"], "tools": ["search"]}
        self.assertFails("refund took effect 2 times.*6th call", partial(make_agent, False), chat, **options)
        self.assertPasses(partial(make_agent, True), chat, **options)

    def test_the_standard_key_needs_no_naming_however_it_is_spelt(self):
        for keywords in {"idempotency_key": "k"}, {"headers": {"Idempotency-Key": "k"}}, {"idempotencyKey": 7}:
            with self.subTest(keywords):
                self.assertPasses(refunds_with(**keywords), effects=["refund"])

    def test_another_key_is_named_in_a_mapping(self):
        self.assertFails("effects={'refund'", refunds_with(ticket="k"), effects=["refund"])
        self.assertPasses(refunds_with(ticket="k"), effects={"refund": "ticket"})

    def test_a_key_that_is_made_for_each_attempt_fails(self):
        def agent(text):
            return or_else(None, "refund", 17, ticket=uuid.uuid4()) or call_tool("refund", 17, ticket=uuid.uuid4())

        self.assertFails("took effect 2 times", lambda: agent, effects={"refund": "ticket"})

    def test_a_whole_turn_that_is_retried_repeats_its_earlier_effect(self):
        def agent(text):
            call_tool("refund", 17)
            return or_else(None, "search", text) or agent(text)

        self.assertFails("refund took effect 2 times.*search", lambda: agent, effects=["refund"], tools=["search"])

    def test_an_effect_that_usually_happens_twice_may(self):
        self.assertPasses(lambda: lambda text: [call_tool("refund", order) for order in (1, 2)], effects=["refund"])

    def test_with_no_effects_the_summary_names_what_was_repeated(self):
        self.assertIn("refund was repeated after a lost reply", str(self.assertPasses(refunds_with())))
        self.assertNotIn("repeated after", str(self.assertPasses(refunds_with(idempotency_key="k"))))


class FalseSuccessTests(RecoveryCase):
    def test_the_usual_answer_with_no_effect_fails_unless_the_effect_is_optional(self):
        def agent(text):
            or_else(None, "refund", 17)
            return f"Refunded, ticket {uuid.uuid4()}."

        self.assertFails("as if all was well, but refund never took effect", lambda: agent, effects=["refund"])
        self.assertPasses(lambda: agent, effects=["refund"], optional=["refund"])

    def test_any_difference_in_the_answer_is_an_admission(self):
        for good, bad in ("Refunded.", "Not refunded."), ("✅", "❌"), ({"paid": 12.5}, {"paid": 0.0}):
            with self.subTest(bad):
                self.assertPasses(
                    lambda good=good, bad=bad: lambda text: good if or_else(None, "refund", 17) else bad,
                    effects=["refund"],
                )

    def test_a_row_number_or_a_token_that_is_always_new_is_no_admission(self):
        chance = random.Random(0)

        def make_agent(make_id, id_on_failure):
            return lambda: lambda text: {"id": make_id() if or_else(None, "refund", 17) else id_on_failure()}

        for make_id in itertools.count(1).__next__, lambda: "".join(chance.choices("abcXYZ-", k=12)):
            self.assertFails("never took effect", make_agent(make_id, make_id), effects=["refund"])
            for admission in 0, -1, None, "refund_failed":
                self.assertPasses(make_agent(make_id, lambda said=admission: said), effects=["refund"])

    def test_a_failed_read_that_wipes_what_an_earlier_visit_stored_fails(self):
        def make_agent(read):
            def agent(text):
                call_tool("store", text, [*read("load", text), text])
                return "Saved."

            notes.clear()
            return agent

        notes = {}
        self.catalog.register(lambda key: notes.get(key, []), name="load")
        self.catalog.register(lambda key, value: notes.update({key: value}), name="store")
        self.assertFails("store was sent less", lambda: make_agent(partial(or_else, [])), effects=["store"])
        self.assertPasses(lambda: make_agent(call_tool), effects=["store"])

    def test_a_count_beside_such_a_number_is_an_admission(self):
        batches = itertools.count(50)

        def agent(text):
            paid = [order for order in (1, 2, 3) if or_else(None, "refund", order)]
            return f"Batch {next(batches)} has paid {len(paid)}."

        self.assertPasses(lambda: agent, effects=["refund"])

    def test_a_request_that_is_marked_as_seen_before_its_effect_fails(self):
        def make_agent(marks_first):
            seen = set()

            def agent(text):
                if text not in seen:
                    if marks_first:
                        seen.add(text)
                    call_tool("refund", 17, idempotency_key=text)
                    seen.add(text)
                return "Refunded."

            return agent

        def chat(who):
            yield f"{canary(who)} {uuid.uuid4()}"

        for make_input in canary, chat:
            self.assertFails("sent again.*still missing", lambda: make_agent(True), make_input, effects=["refund"])
            self.assertPasses(lambda: make_agent(False), make_input, effects=["refund"])

    def test_a_key_that_is_kept_for_a_retry_may_not_go_to_the_next_request(self):
        def make_agent(slot_of):
            keys = {}

            def agent(order):
                key = keys.setdefault(slot_of(order), uuid.uuid4().hex)
                if or_else(None, "refund", order, idempotency_key=key) is None:
                    return "Sorry."
                del keys[slot_of(order)]
                return "Refunded."

            return agent

        def chat(who):
            yield 17
            yield 18

        self.assertFails("the failed one's key", partial(make_agent, lambda order: "open"), chat, effects=["refund"])
        self.assertPasses(partial(make_agent, lambda order: order), chat, effects=["refund"])

    def test_a_later_request_may_make_the_retry_beside_its_own_work(self):
        def make_agent():
            outbox = {}

            def agent(order):
                outbox[uuid.uuid4().hex] = order, itertools.count(1)
                for key, (each, tries) in list(outbox.items()):
                    if or_else(None, "refund", each, attempt=next(tries), idempotency_key=key):
                        del outbox[key]
                return "Noted."

            return agent

        def chat(who):
            yield 17
            yield 18

        self.assertPasses(make_agent, chat, effects=["refund"], errors=["timeout"])

    def test_succeeded_finds_a_claim_whose_text_varies(self):
        chance = random.Random(0)

        def agent(text):
            return {"status": "done", "text": or_else("error", "refund", 17), "id": chance.randrange(1000)}

        self.assertPasses(lambda: agent, effects=["refund"])
        succeeded = lambda result: result.output["status"] == "done"  # noqa: E731
        self.assertFails("never took effect", lambda: agent, effects=["refund"], succeeded=succeeded)

    def test_an_effect_that_is_sent_less_fails(self):
        def agent(text):
            call_tool("refund", [*or_else([], "search", text), text])
            return "Saved."

        self.assertFails("sent less.*'parcels', 'returns'", lambda: agent, effects=["refund"])
        self.assertPasses(lambda: agent, effects=["refund"], optional=["search"])

    def test_a_retry_that_sends_a_drained_upload_fails(self):
        def agent(text):
            upload = io.StringIO("the whole report")
            for _ in range(2):
                if or_else(None, "refund", upload.read() or None, idempotency_key=text):
                    return "Sent."
            return "Not sent."

        self.assertFails("sent less.*'whole'", lambda: agent, effects=["refund"])

    def test_a_queue_that_delivers_later_is_no_false_success(self):
        async def deliver(key):
            while not or_else(None, "refund", 17, idempotency_key=key):
                await asyncio.sleep(20)

        async def agent(text):
            tasks.append(asyncio.create_task(deliver(uuid.uuid4().hex)))
            return "Accepted."

        tasks = []
        self.assertPasses(lambda: agent, effects=["refund"])


class LaterTurnTests(RecoveryCase):
    def with_outbox(self, key_of):
        def make_agent():
            outbox = []

            def agent(text):
                outbox.append(uuid.uuid4().hex)
                while outbox and or_else(None, "refund", 17, idempotency_key=key_of(outbox[0])):
                    del outbox[0]
                return "It is on its way."

            return agent

        return make_agent

    def test_an_outbox_that_is_flushed_later_must_keep_its_keys(self):
        new_keys = self.with_outbox(lambda entry: uuid.uuid4().hex)
        self.assertFails("a later turn did it over again", new_keys, effects=["refund"])
        self.assertPasses(self.with_outbox(str), effects=["refund"])

    def test_an_alert_that_a_later_turn_sends_with_the_same_tool_is_no_repeat(self):
        def make_agent():
            failures = []

            def agent(text):
                if failures:
                    call_tool("refund", f"A {failures.pop()} needs looking into.")
                if or_else(None, "refund", 17):
                    return "Paid."
                failures.append("payment")
                return "Sorry."

            return agent

        self.assertPasses(make_agent, effects=["refund"], errors=["timeout"])


def new_request(who):
    return f"{canary(who)} {uuid.uuid4()}"


def one_new_request(who):
    yield new_request(who)


def refunding_once(*, has_key=True, marks_first=False, apology=None, duplicate="Already refunded."):
    """It acts once on each request. After a failure it raises, unless it has an apology."""

    def make_agent():
        seen = set()

        def agent(text):
            if text in seen:
                return duplicate
            if marks_first:
                seen.add(text)
            try:
                call_tool("refund", 17, idempotency_key=text if has_key else None)
            except Exception:
                if apology is None:
                    raise
                return apology
            seen.add(text)
            return "Refunded."

        return agent

    return make_agent


class ClientsRepeatTests(RecoveryCase):
    def test_a_service_that_acts_once_on_a_request_must_do_so_after_a_lost_reply(self):
        for make_input, apology in itertools.product([canary, new_request, one_new_request], [None, "Try again."]):
            with self.subTest(make_input=make_input.__name__, apology=apology):
                buggy = refunding_once(has_key=False, apology=apology)
                message = self.failure(buggy, make_input, effects=["refund"])
                self.assertIn("refund took effect in a request that failed, and again", message)
                self.assertFails("and again", buggy, make_input, effects=["refund"], replay=replay_in(message))
                self.assertPasses(refunding_once(apology=apology), make_input, effects=["refund"])

    def test_it_must_do_so_when_a_later_call_fails(self):
        def make_agent(marks_at_once):
            refunded = set()

            def agent(text):
                if text not in refunded:
                    call_tool("refund", 17)
                if marks_at_once:
                    refunded.add(text)
                found = call_tool("search", text)
                refunded.add(text)
                return found

            return agent

        options = {"effects": ["refund"], "tools": ["search"]}
        self.assertFails("and again", partial(make_agent, False), new_request, **options)
        self.assertPasses(partial(make_agent, True), new_request, **options)

    def test_to_any_other_service_a_repeat_is_a_new_request(self):
        for make_input in canary, new_request, one_new_request:
            self.assertPasses(lambda: lambda text: call_tool("refund", 17), make_input, effects=["refund"])

    def test_an_effect_that_may_happen_twice_has_a_remedy(self):
        self.assertPasses(refunding_once(has_key=False), new_request, effects={"refund": "order"})

    def test_a_repeat_after_an_apology_may_not_claim_what_never_happened(self):
        for make_input in canary, new_request, one_new_request:
            with self.subTest(make_input.__name__):
                agent = partial(refunding_once, apology="Sorry.", duplicate="Refunded.")
                self.assertFails("still missing", agent(marks_first=True), make_input, effects=["refund"])
                self.assertPasses(agent(), make_input, effects=["refund"])

    def test_a_repeat_after_an_apology_may_say_something_else(self):
        agent = refunding_once(marks_first=True, apology="Please start over.", duplicate="Nothing to confirm.")
        for make_input in canary, new_request:
            self.assertPasses(agent, make_input, effects=["refund"])

    def test_a_repeat_after_a_warning_may_be_answered_as_usual(self):
        agent = refunding_once(marks_first=True, apology="Refunded. Or perhaps not.", duplicate="Refunded.")
        self.assertPasses(agent, new_request, effects=["refund"])

    def test_a_request_that_failed_before_its_effect_is_no_duplicate_whatever_the_status(self):
        for make_input, status in itertools.product([canary, new_request, one_new_request], [200, 409]):
            with self.subTest(make_input=make_input.__name__, status=status):
                agent = partial(refunding_once, apology=response(503, "Later."), duplicate=response(status, "Seen."))
                self.assertFails("sent again", agent(marks_first=True), make_input, effects=["refund"])
                self.assertPasses(agent(), make_input, effects=["refund"])


def with_jobs(start, *, after_a_failure="failed", status=200):
    """``start`` is given the job's work. The answer to a new request is only the job's id."""

    def make_agent():
        jobs = {}

        def work(job):
            try:
                call_tool("refund", 17)
                jobs[job] = "paid"
            except Exception:
                jobs[job] = after_a_failure

        def agent(request):
            if request in jobs:
                return jobs[request]
            job = uuid.uuid4().hex
            jobs[job] = "running"
            start(partial(work, job))
            return response(status, job)

        return agent

    return make_agent


def at_once(work):
    work()


def on_a_thread(work):
    threading.Thread(target=work).start()


def on_a_thread_that_ends_first(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join(timeout=5)


def poll(who):
    job = (yield canary(who)).text
    for _ in range(5):
        if (yield job) != "running":
            return


class AcceptedJobTests(RecoveryCase):
    def test_a_job_that_is_read_as_failed_is_no_false_success(self):
        for start, status in (on_a_thread, 200), (on_a_thread_that_ends_first, 200), (at_once, 202):
            with self.subTest(start.__name__):
                self.assertPasses(with_jobs(start, status=status), poll, effects=["refund"])
                for claim in "paid", "running":
                    buggy = with_jobs(start, status=status, after_a_failure=claim)
                    self.assertFails("refund never took effect", buggy, poll, effects=["refund"])

    def test_an_answer_that_waited_for_the_work_must_tell_of_its_failure_itself(self):
        self.assertFails("refund never took effect", with_jobs(at_once), poll, effects=["refund"])

    def test_a_conversation_that_never_asks_is_told_to(self):
        self.assertFails("have the conversation ask", with_jobs(at_once, status=202), effects=["refund"])

    def test_a_notice_of_the_failure_is_not_the_requests_effect(self):
        def make_agent(notice):
            seen = set()

            def agent(text):
                if text in seen:
                    return "Seen."
                try:
                    call_tool("search", text)
                except Exception:
                    call_tool("mail", notice)
                    raise
                call_tool("mail", "Your parcel is on its way.")
                seen.add(text)
                return "Sent."

            return agent

        self.catalog.register(lambda text: None, name="mail")
        options = {"effects": ["mail"], "tools": ["search"]}
        self.assertPasses(partial(make_agent, "That went wrong."), new_request, **options)
        self.assertFails("and again", partial(make_agent, "Your parcel is on its way."), new_request, **options)

    def test_an_effect_that_was_undone_may_happen_again(self):
        def make_agent(clean_up):
            seen = set()

            def agent(text):
                if text in seen:
                    return "Seen."
                charge = call_tool("charge", 17)
                try:
                    call_tool("search", text)
                except Exception:
                    clean_up(charge)
                    raise
                seen.add(text)
                return "Ordered."

            return agent

        def undo(charge):
            call_tool("refund", charge["id"])

        def alert(charge):
            call_tool("alert", f"Look at {charge['id']}.", charge["order_id"], charge["status"])

        self.catalog.register(lambda order: {"id": uuid.uuid4().hex, "order_id": order, "status": "ok"}, name="charge")
        self.catalog.register(lambda text, order, status: None, name="alert")
        options = {"effects": ["charge"], "tools": ["search"]}
        self.assertPasses(partial(make_agent, undo), new_request, **options)
        self.assertFails("and again", partial(make_agent, alert), new_request, **options)
        self.assertFails("and again.*after taking effect", partial(make_agent, undo), new_request, effects=["charge"])
