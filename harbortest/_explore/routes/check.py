"""One call of ``assertRoutesIsolated`` or ``assertToolsIsolated``, from its options to its verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..._arguments import choice, seconds
from ..._checks.failure import Failure, plural
from ..._errors import did_you_mean
from ..._events.text import printable
from ..._identity import SCOPES, ids_guarded_by
from ..account.account import Account
from ..account.known import KnownFailures, offer_to_list
from .attempts import Attempts
from .callers import EXPECTED_SECONDS
from .cast import NAMESAKE, Cast
from .conversation import conversation_of
from .coverage import RESULTS, Coverage, table_of
from .drafts import Draft, draft_for
from .examples import Examples
from .findings import Setting
from .itinerary import Itinerary
from .loopback import LoopbackOnly
from .marks import Marks
from .operations import Kind, Operation, matching
from .plan import Plan
from .report import Wording
from .scout import Scout
from .service import Service
from .steps import Step


@dataclass(frozen=True)
class WalkOptions:
    """The keywords that both checks take. ``assertRoutesIsolated`` describes them."""

    scope: str
    skip: Iterable[str]
    shared: Iterable[str]
    examples: Mapping[str, Any] | None
    allow_unreached: Iterable[str]
    hosts: Iterable[str]
    known: Iterable[str] | None
    max_seconds: float | None
    replay: str | None


class WalkCheck:
    """Walks a service, and returns its coverage or a failure."""

    def __init__(self, name: str, service: Service, options: WalkOptions) -> None:
        if options.replay is not None and not isinstance(options.replay, str):
            raise TypeError(f"replay is the string that a failure gives, not {options.replay!r}.")
        self.service = service
        self._options = options
        self._scope = choice("scope", options.scope, SCOPES)
        self._examples = Examples(options.examples)
        self._known = KnownFailures(options.known)
        self._guard = LoopbackOnly(options.hosts)
        self._account = Account(name, max_seconds=options.max_seconds)
        self._marks = Marks()
        self._plan = Plan()
        self._cast = Cast(service, self._marks, self._plan)
        self._setting = Setting(self._plan, self._cast, self._account, self._may_probe)
        self._out_of_time: set[str] = set()
        service.runner.use_the_tests_connections()

    def run(self) -> Coverage | Failure:
        """Do the whole check."""
        with self.service.runner, self._guard, self._account.progress:
            attempts = self._scout()
            itinerary = Itinerary(self._setting, self._boundaries(), self._options.replay)
            self._scene = itinerary.walk(len(attempts), lambda: self.service.requests)
            self._note_rate_limits()
            self._note_missing_ids()
            return self._conclude(attempts)

    def _scout(self) -> dict[Operation, Attempts]:
        options = self._options
        caller = self._first_caller = self._cast.new("scout")
        self._operations = self.service.operations(self._examples, caller.who, caller.credentials)
        keys = [operation.key for operation in self._operations]
        if options.replay is not None and options.replay not in keys:
            hint = did_you_mean(options.replay, keys)
            raise ValueError(
                f"replay={options.replay!r} names no {self.service.unit}.{hint} Remove it to try them all."
            )
        skipped = set(matching("skip", options.skip, self._operations))
        shared = set(matching("shared", options.shared, self._operations))
        self._may_be_unreached = set(matching("allow_unreached", options.allow_unreached, self._operations))
        self._examples.assign(self._operations)
        drafts: dict[Operation, Draft] = {}
        for operation in self._operations:
            if operation not in skipped:
                drafts[operation] = draft_for(operation, self.service.describe(operation), caller.credentials.names())
                self._examples.apply(operation, drafts[operation])
        self.service.agree_on_addresses(caller.who, caller.credentials, list(drafts))
        scout = Scout(caller, self._cast, self._plan, drafts, shared, self._may_scout)
        scout.learn()
        return scout.attempts

    def _may_scout(self, operation: Operation) -> bool:
        """The scout gets half of the time, or there would be none for checking what it has found."""
        self._show_progress(f"learning {operation.key}")
        if self._account.seconds_taken < seconds("max_seconds", self._options.max_seconds) / 2:
            return True
        if operation.key not in self._plan.steps:
            self._account.has_run_out = True
            self._account.missed(operation.key, f"max_seconds={self._options.max_seconds:g} ran out", wholly=True)
            self._out_of_time.add(operation.key)
        return False

    def _may_probe(self, step: Step) -> bool:
        self._show_progress(step.key)
        if self._account.may_try(step.key):
            return True
        self._out_of_time.add(step.key)
        return False

    def _note_rate_limits(self) -> None:
        """A stranger's request that is turned away shows nothing, and neither does an owner's look at their data."""
        if throttled := self._setting.findings.throttled:
            keys = ", ".join(map(printable, sorted(throttled)))
            self._account.never_tried(
                f"The service answered 429, so a fault could have gone unseen: {keys}. "
                "Lift its rate limit for this test, or put those operations in skip=."
            )

    def _note_missing_ids(self) -> None:
        """Without the owner's id, a stranger has nothing to try."""
        findings = self._setting.findings
        keys = findings.without_id - findings.faults.keys()
        findings.doubts.update(dict.fromkeys(keys, "the owner had no id for it, though the first caller had"))
        if not_allowed := sorted(keys - {operation.key for operation in self._may_be_unreached}):
            self._account.never_tried(
                f"An owner had no id for these, though the first caller had: {', '.join(not_allowed)}. "
                "See that the request which gives the id works for every new user, and that a list shows a new thing "
                f"within {EXPECTED_SECONDS:g} seconds. Or put them in allow_unreached=."
            )

    def _show_progress(self, doing: str) -> None:
        self._account.runs = self.service.requests
        self._account.show_progress(doing)

    def _boundaries(self) -> list[str]:
        """Return how each stranger differs from the owner: in each id that the scope guards and the test reads."""
        read = self._cast.ids_read()
        guarded = [scope for scope in SCOPES[: ids_guarded_by(self._scope)] if scope in read]
        self._has_tenants = "tenant" in read
        for scope in SCOPES[: ids_guarded_by(self._scope)]:
            if read and scope not in read and scope == self._scope:
                reader = self.service.identifies_with
                self._account.note(f"No stranger differs in the {scope} alone, since {reader} never reads that id.")
        boundaries = guarded[::-1]
        if "tenant" in boundaries and "user" in read:
            if self._cast.allows_namesakes(self._first_caller):
                boundaries[-1] = NAMESAKE
            else:
                self._account.note(
                    "No stranger has the owner's user id in another tenant, since sign_in can't make one."
                )
        return boundaries or ["tenant"]

    def _conclude(self, attempts: dict[Operation, Attempts]) -> Coverage | Failure:
        account = self._account
        findings = self._setting.findings
        account.runs = self.service.requests
        wording = Wording(self.service, self._cast, self._marks, self._has_tenants)
        for host in self._guard.refused:
            account.note(f"The service tried to reach {host}, and was refused. To allow that, add it to hosts=.")
        results = {}
        reasons = {}
        for operation in self._operations:
            results[operation.key], reasons[operation.key] = self._result_of(operation, attempts, wording)
        replay = self._options.replay
        faults = {key: findings.faults[key] for key in results if key in findings.faults and replay in (None, key)}
        for key, (fault, _, _) in faults.items():
            results[key] = "failed"
            reasons[key] = wording.headline_of(fault)
        new_faults = {key: fault for key, fault in faults.items() if not self._known.has(key)}
        unexplained = [each for each in findings.unexplained if not self._known.has(each.step.key)]
        paragraphs = []
        if new_faults:
            paragraphs.append(f"{plural(len(new_faults), self.service.unit)} let one caller at another's data")
            paragraphs += [wording.fault(key, *fault) for key, fault in new_faults.items()]
            paragraphs.append(offer_to_list(new_faults))
        paragraphs += [wording.unexplained(each, self._scene.owner) for each in unexplained[:1]]
        paragraphs += self._gaps(attempts, results, reasons, wording)
        has_tried_all = replay is None and not account.has_run_out
        others = (self._known.close(account, has_tried_all=has_tried_all), account.failure())
        paragraphs += [failure.text for failure in others if failure is not None]
        exploration = account.exploration()
        for key, reason in exploration.skipped.items():
            if results.get(key) == "checked":
                reasons[key] = reason
        table = table_of({printable(key): result for key, result in results.items()}, reasons)
        if paragraphs:
            if self._guard.refused:
                paragraphs.append(f"These hosts were refused. To allow them, pass hosts={self._guard.refused!r}")
            return Failure("\n\n".join(paragraphs), [], tables=[table])
        proven_reads = [
            step for step in self._plan.reads if step.key in findings.proven and step in list(self._scene.views)
        ]
        coverage = Coverage(
            **{result: tuple(key for key in results if results[key] == result) for result in RESULTS},
            reasons={key: reason for key, reason in reasons.items() if reason},
            requests=self.service.requests,
            complete=exploration.complete,
            notes=exploration.notes + tuple(f"Known to fail: {printable(key)}" for key in faults),
            conversation=conversation_of(self.service, self._plan, proven_reads, self._scope),
        )
        account.write_pass(str(coverage), [table])
        return coverage

    def _result_of(
        self, operation: Operation, attempts: dict[Operation, Attempts], wording: Wording
    ) -> tuple[str, str]:
        """Return which of the results an operation has, and why."""
        key = operation.key
        findings = self._setting.findings
        step = self._plan.steps.get(key)
        if operation not in attempts:
            self._account.does_not_apply(key, "it is in skip=")
            return "skipped", "it is in skip="
        if self._options.replay not in (None, key):
            return "skipped", "replay= names another"
        if key in self._out_of_time:
            return "unproven" if step else "unreached", "max_seconds= ran out"
        if step is None:
            failures = attempts[operation].failures
            reason = wording.why_unreached(attempts[operation])
            self._account.does_not_apply(key, reason)
            is_refused = bool(failures) and all(failure.reply.is_refused for failure in failures[:2])
            return "refused" if is_refused else "unreached", reason
        if key in findings.doubts:
            self._account.missed(key, findings.doubts[key])
            return "unproven", findings.doubts[key]
        if key in findings.probed and key in findings.proven:
            return "checked", ""
        if operation.makes_or_enters_an_account:
            reason = "it makes or enters an account"
        elif step.needs_sharing and key not in findings.probed:
            reason = "it is about what its owner has opened to others"
        elif step.kind is Kind.READ:
            reason = "it showed its owner none of their canaries"
        else:
            reason = "no read shows its owner what it acts on"
        self._account.narrowed(key, reason)
        return "unproven", reason

    def _gaps(
        self, attempts: dict[Operation, Attempts], results: dict[str, str], reasons: dict[str, str], wording: Wording
    ) -> list[str]:
        """Return the paragraphs on what went unchecked and may not."""
        replay = self._options.replay
        unreached = [
            each
            for operation, each in attempts.items()
            if results[operation.key] == "unreached"
            and operation.key not in self._out_of_time
            and (operation not in self._may_be_unreached or operation.key == replay)
        ]
        paragraphs = [wording.unreached(unreached, reasons)] if unreached else []
        if not {"checked", "failed"} & set(results.values()) and not (replay and results[replay] == "unproven"):
            # Why the writes stored nothing says most, and a document usually begins with its health checks.
            writes = {operation.key for operation in attempts if operation.kind is Kind.WRITE}
            keys = sorted(results, key=lambda key: (key not in writes, results[key] != "refused"))
            tried = [f"  {printable(key)}: {reasons[key]}" for key in keys if results[key] != "skipped"]
            remedy = (
                f"See that {self.service.identifies_with} gives a caller who is let in, and that some "
                f"{self.service.unit} stores text which another shows again."
            )
            if self._account.has_run_out:
                remedy = "Raise max_seconds=."
            headline = f"no {self.service.unit} could be checked, so a pass would mean nothing. {remedy}"
            paragraphs.append("\n".join([headline, "", *tried[:10]]))
        return paragraphs
