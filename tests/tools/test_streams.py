import asyncio
import contextlib
import io
import itertools

from harbortest import HarborTestCase, LimitExceededError, Limits, SimulatedFailure

from . import outcomes, payloads, shop


class Reply:
    """A client library's stream: an iterator and a context manager, but no generator."""

    def __init__(self):
        self.items, self.is_closed = iter("abc"), False

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.items)

    def close(self):
        self.is_closed = True

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()


class AsyncReply:
    def __init__(self):
        self.items, self.is_closed = list("abc"), False

    def __aiter__(self):
        return self

    async def __anext__(self):
        if not self.items:
            raise StopAsyncIteration
        return self.items.pop(0)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exc_info):
        self.is_closed = True


def give(thing):
    return thing


def letters(effects):
    yield from "abc"
    effects.append("ended")


async def async_letters(effects):
    for letter in letters(effects):
        yield letter


def echo():
    heard = None
    while heard != "stop":
        try:
            heard = yield heard
        except KeyError:
            heard = "caught"
    return "bye"


async def async_echo():
    heard = None
    while True:
        try:
            heard = yield heard
        except KeyError:
            heard = "caught"


class StreamCase(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(give, echo, async_echo)

    def assertResults(self, *expected):
        self.assertEqual(payloads(self.event_log, "tool.completed", "result"), list(expected))
        self.assertEqual(
            [name for names in payloads(self.event_log, "run.completed", "unfinished") for name in names], []
        )


class StreamTests(StreamCase):
    def test_a_stream_is_recorded_as_it_is_read(self):
        stream = give(iter("ab"))
        self.assertEqual(next(stream), "a")
        self.assertResults()
        self.assertEqual([list(stream), list(stream)], [["b"], []])
        self.assertResults(["a", "b"])

    def test_a_half_read_stream_completes_when_it_is_closed_left_or_dropped(self):
        closed, left = give(Reply()), give(Reply())
        next(closed)
        closed.close()
        with left as entered:
            next(entered), next(entered)
        next(give(Reply()))
        self.assertTrue(closed.is_closed and left.is_closed)
        self.assertResults(["a"], ["a", "b"], ["a"])

    def test_send_throw_and_the_return_value_pass_through(self):
        talk = echo()
        self.assertEqual([next(talk), talk.send("hi"), talk.throw(KeyError())], [None, "hi", "caught"])
        with self.assertRaises(StopIteration) as caught:
            talk.send("stop")
        self.assertEqual(caught.exception.value, "bye")
        self.assertResults([None, "hi", "caught"])

    def test_a_plain_iterator_gains_no_generator_methods_and_may_go_on_after_an_error(self):
        stream = give(map(int, "x1"))
        self.assertFalse(any(hasattr(stream, name) for name in ("send", "throw", "close", "aclose")))
        self.assertRaises(ValueError, next, stream)
        self.assertEqual((list(stream), outcomes(self.event_log)[-1]), ([1], "failed give"))

    def test_a_file_is_no_stream(self):
        file = io.StringIO("a")
        self.assertIs(give(file), file)
        self.assertEventCount(self.event_log, "tool.completed", 1)

    def test_a_fault_breaks_a_stream_where_it_says(self):
        cases = [({}, [], []), ({"after_items": 2}, ["a", "b"], []), ({"lose_reply": True}, [], ["ended"])]
        for tool, (options, items, effects) in itertools.product((letters, async_letters), cases):
            with self.subTest(tool.__name__, **options):
                self.watch(tool)
                self.simulateFailure(tool.__name__, **options)
                result = self.runOnce(tool, seen := [], check=False)
                self.assertIsInstance(result.error, SimulatedFailure)
                self.assertEqual((payloads(result.log, "tool.failed", "result"), seen), ([items], effects))

    def test_a_broken_stream_gives_nothing_more(self):
        self.simulateFailure("give", after_items=0)
        stream = give(iter("ab"))
        self.assertRaises(ConnectionError, next, stream)
        self.assertEqual(list(stream), [])

    def test_losing_the_reply_of_an_endless_stream_meets_the_limit(self):
        self.simulateFailure("give", lose_reply=True, required=False)
        with self.assertRaises(LimitExceededError):
            self.runOnce(lambda _: next(give(itertools.count())), limits=Limits(events=100))

    def test_a_context_manager_function_gets_the_error_of_its_block_even_under_a_fault(self):
        seen = []

        @contextlib.contextmanager
        def transaction():
            try:
                yield "connection"
            except KeyError:
                seen.append("rolled back")

        self.watch(transaction)
        self.simulateFailure("transaction", after_items=1, required=False)
        with transaction() as connection:
            raise KeyError(connection)
        self.assertEqual(seen, ["rolled back"])
        self.assertResults(["connection"])


class AsyncStreamTests(StreamCase):
    def test_asend_athrow_and_aclose_pass_through(self):
        async def agent(_):
            async with contextlib.aclosing(async_echo()) as talk:
                return [await anext(talk), await talk.asend("hi"), await talk.athrow(KeyError())]

        self.assertResults(self.runOnce(agent).output)
        self.assertResults([None, "hi", "caught"])

    def test_a_generator_dropped_by_break_is_not_unfinished(self):
        async def agent(_):
            async for _ in async_letters([]):
                break

        self.watch(async_letters)
        self.runOnce(agent)
        self.assertResults(["a"])

    def test_a_librarys_stream_completes_when_it_ends_or_its_block_does(self):
        async def agent(_):
            async with give(AsyncReply()) as half:
                await anext(half)
            whole = give(AsyncReply())
            return half.is_closed, [each async for each in whole], [each async for each in whole]

        self.assertEqual(self.runOnce(agent).output, (True, ["a", "b", "c"], []))
        self.assertResults(["a"], ["a", "b", "c"])

    def test_a_broken_stream_gives_nothing_more(self):
        async def agent(_):
            stream = give(AsyncReply())
            with self.assertRaises(ConnectionError):
                await anext(stream)
            return [each async for each in stream]

        self.simulateFailure("give", after_items=0)
        self.assertEqual(self.runOnce(agent).output, [])


class Request:
    """Like aiohttp's request or a Redis client: it can be awaited, again and again, or entered."""

    def __await__(self):
        yield
        return self

    async def __aenter__(self):
        return "response"

    async def __aexit__(self, *exc_info):
        pass


class AwaitableTests(StreamCase):
    def test_a_returned_coroutine_completes_when_it_is_awaited_or_run_as_a_task(self):
        async def agent(_):
            pending = give(shop.fetch("a"))
            self.assertEventCount(self.event_log, "tool.completed", 0)
            return await pending, await asyncio.create_task(give(shop.fetch("b")))

        self.assertEqual(self.runOnce(agent).output, ("page a", "page b"))
        self.assertResults("page a", "page b")

    def test_a_returned_future_stays_itself(self):
        async def agent(_):
            done, later, cancelled = (asyncio.Future() for _ in range(3))
            done.set_result(1)
            self.assertEqual([give(done), give(later), give(cancelled)], [done, later, cancelled])
            cancelled.cancel()
            later.get_loop().call_soon(later.set_result, 2)
            await later

        self.assertEventCount(self.runOnce(agent), "tool.failed", 1)
        self.assertResults(1, 2)

    def test_a_lost_reply_comes_at_the_await(self):
        async def agent(_):
            pending = [give(shop.fetch("a")), give(asyncio.create_task(shop.fetch("b")))]
            return [error.tool for error in await asyncio.gather(*pending, return_exceptions=True)]

        self.simulateFailure("give", n=2, lose_reply=True)
        self.assertEqual(self.runOnce(agent).output, ["give", "give"])

    def test_a_task_cancelled_before_or_after_its_first_step_is_a_failed_call(self):
        async def agent(_):
            early, late = (asyncio.create_task(give(asyncio.sleep(3600))) for _ in range(2))
            early.cancel()
            await asyncio.sleep(0)
            late.cancel()
            await asyncio.wait([early, late])
            return early.cancelled() and late.cancelled()

        self.assertTrue(self.runOnce(agent).output)
        self.assertEventCount(self.event_log, "tool.failed", 2)

    def test_an_awaitable_object_may_be_entered_or_awaited_twice(self):
        async def agent(request):
            client = give(request)
            async with give(Request()) as response:
                return response, await client, await client

        self.assertEqual(self.runOnce(agent, request := Request()).output, ("response", request, request))
        self.assertEventCount(self.event_log, "tool.completed", 2)
        self.assertIs(self.runOnce(give, request).output, request)

    def test_a_call_that_is_never_awaited_is_unfinished(self):
        result = self.runOnce(lambda _: [give(Request())])
        self.assertEqual(payloads(result.log, "run.completed", "unfinished"), [["give"]])
