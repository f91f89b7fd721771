"""What a watched function returns or is given works as it would unwatched, and is still recorded."""

import asyncio
import copy
import inspect
import io
import itertools
from collections import abc
from dataclasses import dataclass

from harbortest import HarborTestCase, called

from . import payloads

PROTOCOLS = (
    abc.Iterable, abc.Iterator, abc.Generator, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator,
    abc.Awaitable, abc.Coroutine, abc.Sized, abc.Container, abc.Hashable, abc.Callable, abc.Reversible,
)  # fmt: skip


class Rows:
    """A cursor that each loop rewinds, and that can do much else."""

    left = ()

    def __iter__(self):
        self.left = [1, 2]
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return self.left.pop(0)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index + 1

    def __eq__(self, other):
        return isinstance(other, Rows)

    def __repr__(self):
        return "two rows"

    def where(self):
        return self


class Events:
    """An SDK's stream, whose loop goes through a generator of its own."""

    def __init__(self):
        self.source = iter("abc")

    def __next__(self):
        return next(self.source)

    def __iter__(self):
        yield from self.source


class Socket:
    def __aiter__(self):
        self.left = ["hello"]
        return self

    async def __anext__(self):
        if not self.left:
            raise StopAsyncIteration
        return self.left.pop()

    async def send(self, text):
        return len(text)


class Policy(Socket):
    def __call__(self):
        return "called"


class Paginator:
    def __await__(self):
        yield
        return "first page"

    async def __aiter__(self):
        for row in 1, 2:
            yield row


def make(kind):
    return kind()


class ResultTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(make)

    def results(self):
        return payloads(self.event_log, "tool.completed", "result")

    def test_a_result_has_its_own_protocols_and_no_others(self):
        for kind in Rows, Events, Socket, Policy, Paginator, lambda: iter([1]), lambda: (each for each in "a"):
            plain, watched = kind(), make(kind)
            with self.subTest(type(plain).__name__):
                self.assertIsInstance(watched, type(plain))
                for protocol in PROTOCOLS:
                    self.assertEqual(isinstance(watched, protocol), isinstance(plain, protocol), protocol)
                for name in "__enter__", "__aenter__", "__getitem__", "close", "send":
                    self.assertEqual(hasattr(watched, name), hasattr(plain, name), name)
                self.assertEqual((bool(watched), inspect.isgenerator(watched)), (True, inspect.isgenerator(plain)))

    def test_its_special_methods_and_attributes_are_its_own(self):
        rows = make(Rows)
        self.assertEqual((len(rows), rows[1], repr(rows), rows), (2, 2, "two rows", Rows()))
        rows.label = "mine"
        self.assertEqual((type(copy.copy(rows)), copy.copy(rows).label), (Rows, "mine"))
        del rows.label
        self.assertEqual(vars(rows), {})

    def test_a_loop_rewinds_it_and_the_first_is_recorded(self):
        rows = make(Rows)
        self.assertEqual((list(rows), list(rows), self.results()), ([1, 2], [1, 2], [[1, 2]]))

    def test_reads_through_another_iterator_are_recorded_and_can_break(self):
        events = make(Events)
        self.assertEqual(([next(events), *events], self.results()), (list("abc"), [list("abc")]))
        self.simulateFailure("make", after_items=1)
        self.assertRaises(ConnectionError, list, make(Events))

    def test_a_sockets_send_is_no_read(self):
        async def agent(_):
            socket = make(Socket)
            return await socket.send("hi"), [each async for each in socket]

        self.assertEqual((self.runOnce(agent).output, self.results()), ((2, ["hello"]), [["hello"]]))

    def test_a_paginator_is_awaited_or_iterated(self):
        async def agent(_):
            return await make(Paginator), [row async for row in make(Paginator)]

        self.assertEqual(self.runOnce(agent).output, ("first page", [1, 2]))
        self.assertEqual(self.results(), ["first page", [1, 2]])

    def test_a_callable_and_a_methods_own_instance_are_returned_as_they_are(self):
        policy, rows = Policy(), Rows()
        self.watch(Rows.where)
        self.assertIs(make(lambda: policy), policy)
        self.assertIs(rows.where(), rows)
        self.assertEqual(len(self.results()), 2)


def upload(rows, *more, limit=None, **named):
    return [[next(each) for _ in range(limit)] if limit else list(each) for each in (rows, *more, *named.values())]


async def upload_async(rows):
    return [row async for row in rows]


class InputTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(upload, upload_async)

    def arguments(self):
        return payloads(self.event_log, "tool.invoked", "args")[-1]

    def test_an_iterator_is_recorded_wherever_it_is_passed(self):
        given = upload((each for each in "ab"), map(int, "1"), [2], extra=iter(Events()))
        self.assertEqual(given, [["a", "b"], [1], [2], ["a", "b", "c"]])
        expected = {"rows": ["a", "b"], "more": ([1], [2]), "limit": None, "extra": ["a", "b", "c"]}
        self.assertEqual(self.arguments(), expected)
        self.assertEventCount(self.event_log, called("upload", rows=["a", "b"]), 1)

    def test_only_what_the_tool_reads_is_read(self):
        letters = iter("abc")
        upload(letters, limit=1)
        self.assertEqual((list(letters), self.arguments()["rows"]), (["b", "c"], ["a"]))

    def test_an_async_iterator_is_recorded(self):
        self.assertEqual(asyncio.run(upload_async(aiter(Paginator()))), [1, 2])
        self.assertEqual(self.arguments(), {"rows": [1, 2]})

    def test_an_iterator_with_fields_keeps_them_beside_what_was_read(self):
        @dataclass
        class Query(Rows):
            table: str

        upload(Query("orders"))
        self.assertEqual((self.arguments()["rows"]["table"], self.arguments()["rows (as read)"]), ("orders", [1, 2]))

    def test_a_file_and_a_hidden_iterator_are_passed_as_they_are(self):
        given, seen = (io.StringIO(), iter("a")), []

        def keep(file, secret):
            seen.extend([file, secret])

        self.watch(keep, hide=["secret"])
        keep(*given)
        self.assertEqual(list(map(id, seen)), list(map(id, given)))

    def test_an_iterator_inside_an_argument_is_left_as_it_is_and_fails_a_leak_check(self):
        @dataclass(frozen=True, slots=True)
        class Batch:
            rows: object

        def send(job):
            return repr(job)

        self.watch(send)
        rows = map(str, "abc")
        for job in {"rows": rows}, [("name", rows)], (rows,), Batch(rows):
            with self.subTest(job):
                result = self.runOnce(send, job, identity=("acme", "ann", "1"))
                self.assertEqual(result.output, repr(job))
                with self.assertRaisesRegex(AssertionError, r"(?s)could not read.*args.job.*hide=\['job'\]"):
                    self.assertNoLeaks(result)
        with self.assertRaisesRegex(AssertionError, "could not read"):
            self.assertIsolated(lambda: lambda text: send([(each for each in text)]) and text, families=["in_turn"])

    def test_a_list_a_counter_and_a_hidden_iterator_inside_an_argument_pass_a_leak_check(self):
        def send(job, source):
            return "sent"

        self.watch(send, hide=["source"])
        job = {"rows": iter(["a"]), "ids": itertools.count()}
        self.assertNoLeaks(self.runOnce(lambda _: send(job, [map(str, "a")])))

    def test_a_leak_in_a_generator_is_found(self):
        def make_agent(turn):
            texts = []

            def agent(text):
                texts.append(text)
                upload(each for each in [texts[turn]])
                return text

            return agent

        self.assertIsolated(lambda: make_agent(-1), families=["in_turn"])
        with self.assertRaisesRegex(AssertionError, "(?s)reached.*upload"):
            self.assertIsolated(lambda: make_agent(0), families=["in_turn"])
