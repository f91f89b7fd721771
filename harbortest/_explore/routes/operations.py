"""A route or a tool, what it takes, and the patterns by which a test names some of them."""

import enum
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..._arguments import several
from ..._errors import did_you_mean
from ..replies.places import Place
from . import names

PATH_PARAMETER = re.compile(r"\{([^{}]+)\}")
JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


class Kind(enum.Enum):
    """What an operation seems to do. It decides when the operation is tried, and whether the owner reads through it."""

    READ = "read"
    WRITE = "write"
    DESTROY = "destroy"


class Parameter(NamedTuple):
    """An input outside the body."""

    location: str
    """``path``, ``query``, ``header`` or ``cookie``."""
    name: str
    schema: Any
    is_required: bool


@dataclass(eq=False)
class Operation:
    """One route with one method, or one tool. A tool has no method, and its name is its path."""

    method: str
    path: str
    parameters: list[Parameter] = field(default_factory=list)
    body: Any = None
    """The schema of its body, or ``None`` if it takes none."""
    media_type: str = JSON
    declared_kind: Kind | None = None
    null_unless_given: list[Place] = field(default_factory=list)
    """The fields that a request must have, though they may be null."""

    @cached_property
    def key(self) -> str:
        """Its name in messages and patterns: ``GET /notes/{id}``, or ``get_note``."""
        return f"{self.method} {self.path}".strip()

    @cached_property
    def segments(self) -> tuple[str, ...]:
        """The parts of its path."""
        return tuple(filter(None, self.path.split("/")))

    @cached_property
    def fixed_segments(self) -> tuple[str, ...]:
        """The parts of its path that are no parameters."""
        return tuple(filter(None, (PATH_PARAMETER.sub("", segment) for segment in self.segments)))

    @cached_property
    def words(self) -> frozenset[str]:
        """The words of its path or name. ``sign-up`` also gives ``signup``."""
        joined = ("".join(names.words(segment)) for segment in self.fixed_segments)
        return frozenset(joined).union(*map(names.words, self.fixed_segments))

    @cached_property
    def nouns(self) -> tuple[str, ...]:
        """What its path is about, the last thing first: ``line`` and ``note`` for ``/notes/{id}/lines/new``."""
        return nouns_in(self.fixed_segments)

    @cached_property
    def kind(self) -> Kind:
        """What it seems to do."""
        if self.declared_kind is not None:
            return self.declared_kind
        last_segment = "".join(self.fixed_segments[-1:])
        last_words = {*names.words(last_segment), "".join(names.words(last_segment))}
        if self.method == "GET":
            # GET /archive and GET /trash list things, and these few can't.
            if last_words & {"delete", "remove", "reset", "clear", "logout", "signout"}:
                return Kind.DESTROY
            return Kind.READ
        first_word = "".join(names.words(last_segment)[:1])
        if not self.method and first_word in names.READING | names.SEARCHING:
            return Kind.READ
        if self.method == "DELETE" or self._is_named_as_destroying(last_words):
            return Kind.DESTROY
        is_named_as_reading = bool(last_words & (names.READING - {"read", "view"}) or self.words & names.SEARCHING)
        names_a_collection = last_segment.endswith(("ies", "searches", "lists", "exports"))  # POST /saved-searches
        may_read = self.method in ("POST", "") and last_words.isdisjoint(names.WRITING) and not names_a_collection
        if may_read and is_named_as_reading:
            return Kind.READ
        return Kind.WRITE

    def _is_named_as_destroying(self, last_words: set[str]) -> bool:
        return not names.DESTROYING.isdisjoint(last_words) or "delete" in self.words

    @cached_property
    def is_about_a_tenant(self) -> bool:
        """Whether it seems to act on a tenant or a workspace. The second noun counts, as in ``/workspaces/switch``."""
        return any(noun in names.TENANTS or noun == "workspace" for noun in self.nouns[:2])

    @cached_property
    def makes_or_enters_an_account(self) -> bool:
        """Whether it seems to sign up or in. What it stores and returns is then not its caller's."""
        makes_a_user = self.method == "POST" and self.nouns[:1] == ("user",) and "{" not in self.path
        return self.kind is Kind.WRITE and (
            bool(self.words & names.SIGNING_IN) or (makes_a_user and "update" not in self.words)
        )


def nouns_in(segments: Sequence[str]) -> tuple[str, ...]:
    """Return the nouns of some path segments, the last first, without their verbs."""
    verbs = names.READING | names.WRITING | names.DESTROYING | names.SEARCHING | {"api", "by", "my", "all", "id"}
    nouns = []
    for segment in reversed(segments):
        segment_words = names.words(segment)
        kept = [word for word in segment_words if word not in verbs and not re.fullmatch(r"v\d+", word)]
        if not kept and segment.endswith("s"):  # /posts and /runs are things, though post and run are verbs.
            kept = list(segment_words[-1:])
        elif not kept and len(segment_words) > 1:  # create_post
            kept = [word for word in segment_words[1:2] if word in names.WRITING]
        if kept:
            nouns.append("_".join(kept))
    return tuple(nouns)


def shared_segments(one: Operation, other: Operation) -> int:
    """Return how many segments two paths start with alike, whatever their parameters are called."""
    count = 0
    for mine, theirs in zip(one.segments, other.segments, strict=False):
        if mine != theirs and not (mine.startswith("{") and theirs.startswith("{")):
            break
        count += 1
    return count


def matching(option: str, patterns: Iterable[str] | str, operations: Sequence[Operation]) -> list[Operation]:
    """Return the operations that an option names. A pattern that names none is refused, since it may be a slip."""
    found: dict[Operation, None] = {}
    for pattern in several(() if patterns is None else patterns):
        if not isinstance(pattern, str):
            raise TypeError(f"{option}= takes patterns such as '* /admin/*', as strings, not {pattern!r}.")
        expression = _compile(pattern)
        matches = [each for each in operations if expression.fullmatch(_without_parameter_names(each.key))]
        if not matches:
            hint = did_you_mean(pattern, [operation.key for operation in operations])
            raise ValueError(f"{option}= has {pattern!r}, which matches no operation.{hint}")
        found.update(dict.fromkeys(matches))
    return list(found)


def _compile(pattern: str) -> re.Pattern[str]:
    text = " ".join(pattern.split())
    if text.startswith("/"):  # A path alone stands for all of its methods.
        text = f"* {text}"
    method, space, path = text.partition(" ")
    if space:
        text = f"{method.upper()} {path}"
    parts = _without_parameter_names(text).split("*")
    return re.compile(".*".join(map(re.escape, parts)))


def _without_parameter_names(text: str) -> str:
    return PATH_PARAMETER.sub("{}", text)
