"""The leak check reads an output in any ordinary wrapper, or fails and names the part that it can't read."""

import asyncio
import base64
import bz2
import functools
import gzip
import io
import itertools
import json
import lzma
import queue
import sqlite3
import tempfile
import unittest
import zipfile
import zlib
from collections import deque, namedtuple
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import Harness, LimitExceededError, Limits, assert_no_leaks, canary, find_leaks, run_once
from tests.support import ANN, BOB, failure_of

Pair = namedtuple("Pair", "first second")
TABLE = {}
LABELS = {"a": "open"}


@dataclass(frozen=True, slots=True)
class Frozen:
    value: object


class Ticket:
    def __init__(self, body):
        self._body = body

    def close(self): ...


class Chunks(Ticket):
    def __iter__(self):
        yield from self._body


class Key:
    __slots__ = ("_key",)

    def __init__(self, text):
        self._key = f"key-{len(TABLE)}"
        TABLE[self._key] = text

    @property
    def text(self):
        return self._look_up()

    def _look_up(self):
        return TABLE[self._key]


class Paced(Ticket):
    async def __aiter__(self):
        for token in self._body:
            await asyncio.sleep(0)
            yield token


def enclosed(text):
    class Stream:
        async def __aiter__(self):
            yield text

    return Stream()


class Cited(str):
    def __new__(cls, source):
        text = super().__new__(cls, "An answer")
        text.source = source
        return text


def tokens(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def framed(frame):
    return lambda text: "".join(map(frame, tokens(text)))


def openai_choices(token):
    deltas = ({"choices": [{"index": index, "delta": {"content": text}}]} for index, text in enumerate([token, "-"]))
    return "".join(f"data: {json.dumps(delta)}\n\n" for delta in deltas)


def anthropic_delta(token):
    delta = json.dumps({"type": "content_block_delta", "delta": {"text": token}})
    return f"event: content_block_delta\r\ndata: {delta}\r\n\r\n: ping\r\n\r\n"


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", data)
    return file.getvalue()


def finished(value):
    future = Future()
    future.set_result(value)
    return future


def queued(value):
    items = queue.Queue()
    items.put(value)
    return items


async def later(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


FRAMINGS = [
    str,
    framed(lambda token: f"data: {token}\n\n"),
    framed(lambda token: f"event: token\ndata: {token}\n\nevent: status\ndata: busy\n\n"),
    framed(lambda token: json.dumps({"response": token}) + "\n"),
    framed(lambda token: f"0:{json.dumps(token)}\n"),
    framed(lambda token: f"data: {json.dumps(['token', token])}\n\n"),
    framed(lambda token: f"data: {base64.b64encode(token.encode()).decode()}\n\n"),
    framed(lambda token: f'data: <span class="word">{token}</span>\n\n'),
    framed(lambda token: "data: " + str({"kind": "token", "text": token}) + "\n\n"),
    framed(openai_choices),
    framed(anthropic_delta),
    lambda text: json.dumps({"tokens": tokens(text)}, indent=2),
    lambda text: json.dumps({"body": framed(openai_choices)(text)}),
]
CARRIERS = [
    str,
    str.encode,
    tokens,
    str.splitlines,
    lambda text: [token.encode() for token in tokens(text)],
    lambda text: (token for token in tokens(text)),
    lambda text: later(tokens(text)),
    lambda text: Chunks(map(str, tokens(text))),
    lambda text: [("token", token) for token in tokens(text)],
    lambda text: [{"type": kind, "data": data} for it in tokens(text) for kind, data in [("token", it), ("ping", "-")]],
    lambda text: text.encode("utf-16"),
    lambda text: tokens(gzip.compress(text.encode())),
    lambda text: gzip.compress(text.encode()).hex(),
    lambda text: base64.b64encode(text.encode()),
    lambda text: base64.urlsafe_b64encode(zlib.compress(text.encode())),
    lambda text: f"Attached:\n\n{base64.encodebytes(gzip.compress(text.encode())).decode()}\nRegards",
    lambda text: f"data:application/zip;base64,{base64.b64encode(zipped(text)).decode()}",
    zipped,
    lambda text: ElementTree.Element("a", title=text),
    *(
        lambda text, pack=pack: pack(text.encode())
        for pack in (gzip.compress, zlib.compress, bz2.compress, lzma.compress)
    ),
    *(Paced, Cited, finished, queued, io.StringIO),
]
HOLDERS = [
    *(Frozen, Ticket),
    lambda value: [value],
    lambda value: (1, value),
    lambda value: Pair(value, 2),
    lambda value: deque([value]),
    lambda value: {"answer": value},
    lambda value: SimpleNamespace(answer=value),
]
STREAMS = [
    lambda make: (make() for _ in "a"),
    lambda make: map(lambda _: make(), "a"),  # noqa: C417
    lambda make: iter([make()]),
    lambda make: later([make()]),
]


def run(make):
    return run_once(lambda _: make(), identity=ANN)


class ReadingTests(unittest.TestCase):
    def assertRead(self, wrap):
        self.assertTrue(find_leaks(run(lambda: wrap(f"To {canary(BOB)}."))))
        assert_no_leaks(run(lambda: wrap(f"To {canary(ANN)}.")))

    def test_every_framing_is_read_in_every_carrier(self):
        for (row, frame), (column, carry) in itertools.product(enumerate(FRAMINGS), enumerate(CARRIERS)):
            with self.subTest(framing=row, carrier=column):
                self.assertRead(lambda text, frame=frame, carry=carry: {"body": carry(frame(text))})

    @settings(derandomize=True, database=None, deadline=None, max_examples=200)
    @given(
        st.sampled_from(FRAMINGS),
        st.sampled_from(CARRIERS),
        st.lists(st.sampled_from(HOLDERS + STREAMS), max_size=5),
    )
    def test_a_foreign_canary_is_found_in_any_nesting_and_the_callers_own_is_not(self, frame, carry, layers):
        def wrap(text, layers=layers):
            if not layers:
                return carry(frame(text))
            inner = functools.partial(wrap, text, layers[1:])
            return layers[0](inner) if layers[0] in STREAMS else layers[0](inner())

        self.assertRead(wrap)

    def test_a_future_is_waited_for(self):
        async def agent(text):
            return [asyncio.create_task(asyncio.sleep(0, text)), pool.submit(str, text)]

        with ThreadPoolExecutor() as pool:
            self.assertRead(lambda text: [pool.submit(str, text)])
            self.assertEqual(len(find_leaks(run_once(agent, canary(BOB)))), 2)

    def test_a_file_is_read_and_left_where_it_was(self):
        with tempfile.TemporaryFile("w+") as file:
            file.write(canary(BOB))
            file.seek(5)
            self.assertTrue(find_leaks(run(lambda: {"file": file})))
            self.assertEqual(file.tell(), 5)

    def test_only_what_the_run_wrote_into_its_input_is_checked(self):
        def state():
            return {"about": canary(BOB), "history": [Ticket(canary(BOB))]}

        assert_no_leaks(run_once(lambda state: state["history"].append(canary(ANN)), state(), identity=ANN))
        leaks = find_leaks(run_once(lambda state: state["history"].append(canary(BOB)), state()))
        self.assertEqual([leak.path for leak in leaks], ["changed_input.history[0]"])

    def test_the_output_of_an_acting_block_is_read(self):
        with Harness() as harness:
            with harness.acting_as(ANN) as acting:
                acting.output = {"body": (token for token in tokens(canary(BOB)))}
            self.assertTrue(find_leaks(harness.event_log))
        self.assertEqual("".join(acting.output["body"]), canary(BOB))


class ReplayTests(unittest.TestCase):
    def test_the_test_reads_what_it_would_have_read_without_the_kit(self):
        async def read(items):
            return [item async for item in items]

        output = run(lambda: Pair(Frozen(map(str, [1, 2])), later("ab"))).output
        self.assertIsInstance(output.first.value, map)
        self.assertEqual([list(output.first.value), list(output.first.value)], [["1", "2"], []])
        self.assertEqual(asyncio.run(read(output.second)), ["a", "b"])

    def test_an_error_is_raised_where_it_would_have_been_and_fails_an_exploration(self):
        def agent(text):
            return {"body": (text * (1 // number) for number in (1, 0))}

        body = run_once(agent, "a").output["body"]
        self.assertEqual(next(body), "a")
        self.assertRaises(ZeroDivisionError, next, body)
        with Harness() as harness:
            self.assertIn("ZeroDivisionError", failure_of(harness.assert_isolated, lambda: agent))

    def test_a_cursor_still_gives_its_rows(self):
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
            result = run(lambda: database.execute("values (?), ('b'), ('c')", [canary(BOB)]))
            self.assertTrue(find_leaks(result))
            rows = [result.output.fetchone(), result.output.fetchmany(), result.output.fetchall()]
        self.assertEqual(rows, [(canary(BOB),), [("b",)], [("c",)]])

    def test_an_object_whose_data_is_elsewhere_fails_the_leak_check(self):
        class Rows(Ticket):
            def __iter__(self):
                return iter(self._body())

        for make, remedy in (
            (Key, "Return its text instead"),
            (enclosed, "Return a list of its items"),
            (lambda text: Rows(lambda: [text]), "Return a list of its items"),
        ):
            self.assertIn(remedy, failure_of(assert_no_leaks, run(lambda make=make: make(canary(ANN)))))

    def test_a_property_that_works_on_the_objects_own_data_is_no_obstacle(self):
        class Labelled(Ticket):
            label = property(lambda self: LABELS.get(self._body))

        class Usage:
            def __init__(self):
                self.read = self.written = 1

            total = property(lambda self: sum([self.read, self.written]))

        assert_no_leaks(run(lambda: [Labelled(canary(ANN)), Usage()]))

    def test_no_property_is_run(self):
        effects = []

        def fetch():
            return "row"

        class Reply:
            def __init__(self):
                self.lines = effects

            changing = property(lambda self: self.lines.__iadd__([1]))
            printing = property(lambda self: print(effects.__iadd__([2])))
            fetching = property(lambda self: fetch())
            broken = property(lambda self: 1 / 0)

        with Harness() as harness:
            harness.watch(fetch)
            result = harness.run_once(lambda _: Reply())
            harness.assert_no_leaks(result)
        self.assertEqual((effects, result.log.select("tool.invoked")), ([], []))


class UnreadableTests(unittest.TestCase):
    def assertNamed(self, make, kind, remedy):
        result = run(lambda: {"part": make()})
        message = failure_of(assert_no_leaks, result)
        self.assertRegex(message, rf"output\.part\S* \({kind}\)\n  remedy .*{remedy}")
        assert_no_leaks(result, ignore="run.completed")
        return result.output["part"]

    def test_an_iterator_that_the_agent_still_holds_is_left_alone(self):
        numbers = (number for number in range(3))
        self.assertNamed(lambda: numbers, "generator", "Return a list")
        self.assertEqual(list(numbers), [0, 1, 2])

    def test_so_is_one_that_an_async_agent_holds_and_returns(self):
        async def agent(source):
            return source()

        numbers = map(int, "12")
        self.assertIn("output (map)", failure_of(assert_no_leaks, run_once(agent, lambda: numbers)))
        self.assertEqual(list(numbers), [1, 2])
        self.assertTrue(find_leaks(run_once(agent, lambda: map(str, [canary(BOB)]))))

    def test_the_failure_shows_canaries_by_their_owners(self):
        message = failure_of(assert_no_leaks, run(lambda: [canary(ANN), zlib.compressobj()]))
        self.assertIn(f"<{ANN}'s canary>", message)
        self.assertNotIn(canary(ANN), message)

    def test_one_over_a_list_is_read_all_the_same(self):
        texts = iter([canary(BOB)])
        self.assertTrue(find_leaks(run(lambda: [texts])))
        self.assertEqual(list(texts), [canary(BOB)])

    def test_an_endless_iterator_is_given_up_and_goes_on_for_the_test(self):
        numbers = self.assertNamed(itertools.count, "count", "not ended after 100,000 items")
        self.assertEqual(list(itertools.islice(numbers, 99_999, 100_002)), [99_999, 100_000, 100_001])
        self.assertNamed(lambda: (bytes(2**20) for _ in itertools.count()), "generator", "not ended after 64 items")
        self.assertRaises(LimitExceededError, run_once, lambda _: [itertools.count()], limits=Limits(events=50))

    def test_a_body_that_expands_hugely_is_given_up(self):
        self.assertNamed(lambda: gzip.compress(gzip.compress(bytes(2**23))), "bytes", "expands to more than")
        self.assertNamed(lambda: base64.b64encode(gzip.compress(bytes(2**23))).decode(), "bytes", "expands to more")

    def test_text_that_only_starts_like_compressed_data_is_no_failure(self):
        assert_no_leaks(run(lambda: [f"{start}{'x' * 19} {canary(ANN)}" for start in ("H4sI", "eJ", "1f8b08")]))

    def test_bytes_that_only_start_like_a_compressed_body_are_read_as_they_are(self):
        self.assertTrue(find_leaks(run(lambda: b"x^2 + " + canary(BOB).encode())))

    def test_a_future_that_nobody_finishes_is_named(self):
        result = run_once(lambda _: [Future()], virtual_time=True)
        self.assertIn("output[0] (Future)", failure_of(assert_no_leaks, result))

    def test_an_iterable_that_would_do_work_is_named(self):
        class Rows:
            def __iter__(self):
                return sqlite3.connect("/").execute("select 1")

        self.assertNamed(Rows, "Rows", "may do work")

    def test_an_async_stream_is_named_where_the_run_can_have_no_loop(self):
        async def in_a_loop():
            return run_once(lambda text: [later(text)], "ab", inline=True)

        self.assertIn("output[0] (async_generator)", failure_of(assert_no_leaks, asyncio.run(in_a_loop())))

    def test_an_object_that_keeps_its_data_out_of_sight_is_named(self):
        self.assertNamed(zlib.compressobj, "Compress", "where it keeps its data")

    def test_an_output_that_is_a_function_is_named(self):
        self.assertIn("output (function)", failure_of(assert_no_leaks, run(lambda: tokens)))

    def test_an_object_that_lies_too_deep_is_named(self):
        self.assertNamed(lambda: functools.reduce(lambda inner, _: Ticket(inner), range(40)), "Ticket", "too many")

    def test_an_exploration_fails_too(self):
        numbers = itertools.count()
        with Harness() as harness:
            message = failure_of(harness.assert_isolated, lambda: lambda text: [text, numbers])
        self.assertIn("could not read an object of type count", message)

    def test_a_connection_or_a_sentinel_is_no_data(self):
        with closing(sqlite3.connect(":memory:")) as database:
            assert_no_leaks(run(lambda: [Ticket(database), object(), NotImplemented, canary(ANN)]))
