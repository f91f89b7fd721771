import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import ErrorClass, HarborTestCase, Harness, SimulatedFailure, ToolInvalidArgsError, call_tool

from ..support import PATIENCE
from . import attempt, outcomes, payloads, shop

RAISING = [each for each in ErrorClass if each not in ("slow", "cancelled", "cut_short")]


class GatewayError(Exception):
    status_code = 502


class FaultTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.effects = effects = []

        def refund(order_id):
            if isinstance(order_id, Exception):
                raise order_id
            effects.append(order_id)
            return "done"

        self.refund = refund
        self.watch(refund)

    def test_each_class_is_recognisable_standard_and_leaves_events_with_the_run_id(self):
        standard = [ConnectionError, TimeoutError, RuntimeError, ToolInvalidArgsError, RuntimeError, RuntimeError]
        for error_class, kind in zip(RAISING, standard, strict=True):
            with self.subTest(error_class):
                self.simulateFailure("refund", error_class.upper())
                result = self.runOnce(self.refund, 1, check=False)
                error = pickle.loads(pickle.dumps(result.error))
                self.assertIsInstance(error, kind)
                self.assertIsInstance(error, SimulatedFailure)
                self.assertEqual((error.tool, error.error_class), ("refund", error_class))
                self.assertEqual(
                    outcomes(result.log.recorded_events(result.run_id)), ["invoked refund", "failed refund"]
                )
                self.assertEqual(payloads(result.log, "tool.failed", "error_class"), [error_class])
        self.assertEqual(self.effects, [])

    def test_a_real_failure_is_classified_by_what_the_tools_own_factories_make(self):
        def fail(error):
            raise error

        class Refusal(Exception):
            def __init__(self, status_code):
                self.status_code = status_code

        errors = {"timeout": lambda: KeyError(1), "permanent": lambda: Refusal(400)}
        self.catalog.register(fail, errors=errors)
        for error in (KeyError(2), Refusal(400), Refusal(502), Refusal(429), Refusal(401), Refusal(404)):
            self.runOnce(lambda error: call_tool("fail", error), error, check=False)
        self.assertEqual(
            payloads(self.event_log, "tool.failed", "error_class"),
            ["timeout", "permanent", "5xx", "rate_limited", "unauthorized", None],
        )

    def test_real_failures_are_classified_and_not_marked_as_simulated(self):
        for error in ConnectionResetError(), TimeoutError(), GatewayError(), KeyError():
            self.assertIs(attempt(self.refund, error), error)
        self.assertEqual(payloads(self.event_log, "tool.failed", "error_class"), ["transient", "timeout", "5xx", None])
        self.assertEqual(payloads(self.event_log, "tool.failed", "simulated"), [False] * 4)

    def test_a_refusal_has_its_status_and_a_rate_limit_says_when_to_retry(self):
        self.simulateFailure("refund", "unauthorized")
        self.simulateFailure("refund", "rate_limited")
        unauthorized, limited = attempt(self.refund, 1), attempt(self.refund, 1)
        self.assertEqual((unauthorized.status_code, limited.status_code, limited.retry_after), (401, 429, 1))
        self.assertEqual((dict(limited.headers), limited.headers.get("retry-after")), ({"Retry-After": "1"}, "1"))

    def test_a_class_that_raises_nothing_cannot_be_given_an_error(self):
        with self.assertRaisesRegex(ValueError, "Leave it out of errors="):
            self.watch(self.refund, errors={"slow": KeyError})

    def test_a_lost_reply_has_its_effect(self):
        self.simulateFailure("refund", "timeout", lose_reply=True)
        self.assertRaises(TimeoutError, self.refund, 1)
        self.assertEqual((self.effects, outcomes(self.event_log)), ([1], ["invoked refund", "failed refund"]))

    def test_the_error_may_be_an_instance_a_class_or_a_factory(self):
        for source in GatewayError(), GatewayError, lambda: GatewayError("made"):
            self.simulateFailure("refund", error=source)
            self.assertRaises(GatewayError, self.refund, 1)
        self.assertEqual(payloads(self.event_log, "tool.failed", "simulated"), [True] * 3)

    def test_a_tools_own_errors_replace_the_built_in_ones(self):
        self.watch(self.refund, errors={ErrorClass.TIMEOUT: KeyError})
        self.simulateFailure("refund", "timeout")
        self.assertRaises(KeyError, self.refund, 1)
        self.assertRaises(KeyError, self.refund, KeyError())
        self.assertEqual(payloads(self.event_log, "tool.failed", "error_class"), ["timeout"] * 2)

    def test_a_mistake_in_when_or_error_cannot_be_swallowed_by_the_agent(self):
        for options, kind in ({"error": lambda: "oops"}, TypeError), ({"when": lambda args: args["id"]}, KeyError):
            self.simulateFailure("refund", required=False, **options)
            with self.subTest(kind), self.assertRaises(kind) as caught:
                self.runOnce(lambda _: attempt(self.refund, 1), check=False)
            self.assertIn("check when= and error=", caught.exception.__notes__[0])
        self.assertRaises(KeyError, self.refund, 1)

    def test_the_count_is_exact_under_threads(self):
        self.simulateFailure("refund", n=300, skip=50)
        gate = threading.Barrier(8, timeout=PATIENCE)

        def hammer(_):
            gate.wait()
            return sum(attempt(self.refund, 1) != "done" for _ in range(100))

        def agent(_):
            with ThreadPoolExecutor(8) as pool:
                return sum(pool.map(hammer, range(8)))

        self.assertEqual((self.runOnce(agent).output, len(self.effects)), (300, 500))

    def test_bad_plans_name_the_cause_and_the_remedy(self):
        for args, options, message in [
            ((shop.get_order,), {}, "string, such as 'get_order'"),
            (("refund", "timout"), {}, "Did you mean 'timeout'"),
            (("refund", OSError), {}, "pass it as error="),
            (("refund", "timeout", "2"), {}, "n must be a whole number"),
            (("refund",), {"when": {"id": 1}}, "lambda args"),
            (("refund",), {"skip": -1}, "at least 0"),
            (("refund",), {"error": "boom"}, "an exception, its class"),
            (("refund",), {"error": UnicodeDecodeError}, "Pass a function"),
            (("refund",), {"lost_reply": True}, "simulate_?[fF]ailure.*'lost_reply'"),
            (("refund", "slow"), {"error": OSError}, "Leave out error="),
            (("refund", "rate_limited"), {"lose_reply": True}, "has no effect"),
            (("refund", "unauthorized"), {"after_items": 1}, "has no effect"),
        ]:
            with self.subTest(message), self.assertRaisesRegex((TypeError, ValueError), message):
                self.simulateFailure(*args, **options)


@dataclass
class Plan:
    error_class: ErrorClass
    n: int | None
    skip: int
    only: int | None


def expected_outcome(plans, key):
    """The reference model: the oldest plan that has calls left and picks this one decides."""
    for plan in plans:
        if (plan.n is None or plan.n > 0) and plan.only in (None, key):
            if plan.skip:
                plan.skip -= 1
                return None
            plan.n = plan.n and plan.n - 1
            return plan.error_class
    return None


KEYS = st.integers(0, 2)
PLANS = st.builds(Plan, st.sampled_from(RAISING), st.none() | st.integers(-1, 3), KEYS, st.none() | KEYS)


class ModelTests(HarborTestCase):
    @settings(derandomize=True, database=None, deadline=None, max_examples=150)
    @given(st.lists(PLANS | KEYS, min_size=6, max_size=25), st.booleans(), st.booleans())
    def test_plans_behave_as_the_reference_model_does(self, steps, is_watched, is_registered):
        plans = []
        with Harness() as harness, harness.acting_as(("t", "u", "s")):
            if is_watched or not is_registered:
                harness.watch(shop.get_order)
            harness.catalog.register(shop.get_order)
            for step in steps:
                if isinstance(step, Plan):
                    when = None if step.only is None else lambda args, only=step.only: args["order_id"] == only
                    harness.simulate_failure(
                        "get_order", step.error_class, step.n, skip=step.skip, when=when, required=False
                    )
                    plans.append(Plan(**vars(step)))
                else:
                    got = attempt(call_tool, "get_order", step) if is_registered else attempt(shop.get_order, step)
                    self.assertEqual(getattr(got, "error_class", None), expected_outcome(plans, step))
