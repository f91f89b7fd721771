"""Lets a stranger at things in the states that the main scene lacks: untouched, and deleted.

The main scene's owner has sent every write that takes text. So their order is refunded already, and a stranger's refund
would change nothing. And they have deleted nothing, so there is nothing in their trash to list or to restore.
"""

from collections import defaultdict

from . import names
from .findings import Setting
from .operations import Kind
from .plan import Plan
from .probes import Probe, with_all_required_ids
from .scene import Scene
from .steps import Standing, Step, name_at

_MOST_DESTROYS_FOR_A_READ = 2
_COST_OF_A_PROBE = 4


def try_other_states(setting: Setting, boundary: str, steps: list[Step]) -> None:
    """Play a small scene for each state that some of ``steps`` need."""
    steps = [step for step in steps if step.key not in setting.findings.faults]
    if acts := _done_once(setting.plan, steps):
        _untouched(setting, boundary, acts)
    for destroy, probes in _after_destroys(setting.plan, steps).items():
        _deleted(setting, boundary, destroy, probes)


def cost_of_other_states(plan: Plan, steps: list[Step]) -> int:
    """Estimate the requests of those scenes."""
    cost = 0
    if acts := _done_once(plan, steps):
        things = _things_for(plan, acts)
        cost += _cost_of_a_scene(things, _reads_of(plan, things), _probes_of(acts))
    for destroy, probes in _after_destroys(plan, steps).items():
        things = plan.with_origins([destroy])
        cost += _cost_of_a_scene(things, _reads_of(plan, things), probes)
    return cost


def _cost_of_a_scene(things: list[Step], views: list[Step], probes: list[Probe]) -> int:
    """Both callers may make the things, each view is read three times, and a few reads follow a probe."""
    return 2 * len(things) + 3 * len(views) + _COST_OF_A_PROBE * len(probes)


def _things_for(plan: Plan, acts: list[Step]) -> list[Step]:
    return [step for step in plan.with_origins(acts) if step not in acts]


def _probes_of(acts: list[Step]) -> list[Probe]:
    return [probe for step in acts for probe in with_all_required_ids(step)]


def _untouched(setting: Setting, boundary: str, acts: list[Step]) -> None:
    if not setting.may_go_on(acts[0]):
        return
    plan = setting.plan
    things = _things_for(plan, acts)
    scene = Scene(setting, things)
    scene.views.learn(_reads_of(plan, things))
    scene.try_each(scene.add_stranger(boundary), _probes_of(acts))
    scene.check_every_view()


def _deleted(setting: Setting, boundary: str, destroy: Step, probes: list[Probe]) -> None:
    if not setting.may_go_on(probes[0].step):
        return
    things = setting.plan.with_origins([destroy])[:-1]
    scene = Scene(setting, things)
    scene.act([destroy])
    lists = [probe.step for probe in probes if probe.step.kind is Kind.READ]
    scene.views.learn(dict.fromkeys([*lists, *_reads_of(setting.plan, things)]))
    setting.findings.proven.update(view.key for view in scene.views.showing(things) if view in lists)
    scene.try_each(scene.add_stranger(boundary), sorted(probes, key=lambda probe: probe.step.kind is not Kind.READ))
    scene.check_every_view()


def _done_once(plan: Plan, steps: list[Step]) -> list[Step]:
    """Return the set-up's writes that seem to change the state of a thing, as ``POST /orders/{id}/refund`` does.

    An update that must quote the thing's version is one too, since the version that the scout found is the first.
    """
    set_up = set(plan.set_up)
    acts = []
    for step in steps:
        operation = step.operation
        if step not in set_up or step.kind is not Kind.WRITE or step.shares or plan.users_of(step):
            continue
        names_a_collection = operation.method == "POST" and operation.path.rstrip("/").endswith(("s", "}"))
        is_an_act = operation.method in ("POST", "") and operation.kind is Kind.WRITE and not names_a_collection
        last_words = names.words("".join(operation.fixed_segments[-1:]))
        needs_a_version = any(names.last_word(name_at(place)) in ("version", "revision") for place in step.fields)
        if ((is_an_act and names.ADDING.isdisjoint(last_words)) or needs_a_version) and _is_on_a_private_thing(step):
            acts.append(step)
    return acts


def _after_destroys(plan: Plan, steps: list[Step]) -> dict[Step, list[Probe]]:
    """Return, by a destroy, the probes that are about what it leaves behind."""
    destroys = [
        step
        for step in plan.steps.values()
        if step.kind is Kind.DESTROY and len(step.links) == 1 and _is_on_a_private_thing(step) and step.follows is None
    ]
    probes: defaultdict[Step, list[Probe]] = defaultdict(list)
    for step in steps:
        if step.follows is not None and not step.needs_sharing:
            probes[step.follows] += with_all_required_ids(step)
        elif step.kind is Kind.READ and not step.links and (listings := _listings_of_the_deleted(step)):
            alike = [each for each in destroys if not set(each.operation.nouns).isdisjoint(step.operation.nouns)]
            for destroy in (alike or destroys)[:_MOST_DESTROYS_FOR_A_READ]:
                probes[destroy] += listings
    return {destroy: each for destroy, each in probes.items() if each}


def _listings_of_the_deleted(step: Step) -> list[Probe]:
    """Return the requests such as ``GET /trash`` and ``GET /notes?archived=true``."""
    if not step.operation.words.isdisjoint(names.DISCARDED | {"archive"}):
        return [Probe(step)]
    probes = []
    for variation in step.variations:
        words = [word for place, value in variation.items() for word in names.words(f"{name_at(place)} {value}")]
        if not names.DISCARDED.isdisjoint(words):
            probes.append(Probe(step, more=variation))
    return probes


def _is_on_a_private_thing(step: Step) -> bool:
    return not step.needs_sharing and any(link.standing is Standing.PRIVATE for link in step.links)


def _reads_of(plan: Plan, things: list[Step]) -> list[Step]:
    """Return the reads that take the id of one of some things and of no other, and the lists of such things."""
    nouns = {step.operation.nouns[:1] for step in things}
    reads = []
    for read in plan.reads:
        is_of_them = all(link.source in things for link in read.links)
        if is_of_them and not read.needs_sharing and (read.links or read.operation.nouns[:1] in nouns):
            reads.append(read)
    return reads
