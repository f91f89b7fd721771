"""A run is followed over a real socket into uvicorn, on a thread of this process."""

import asyncio
import contextlib
import socket
import threading
import time

from harbortest import HarborTestCase, called
from tests.integrations import require
from tests.support import ANN, PATIENCE, failure_of

require("uvicorn", "fastapi", "httpx", "uvloop")

import fastapi  # noqa: E402
import httpx  # noqa: E402
import uvicorn  # noqa: E402

BACKOFF = 60  # Twice the deadline of a run.


def charge(text):
    return text


def make_app(shared):
    app = fastapi.FastAPI()

    @app.get("/sync")
    def on_a_thread(text: str):
        state = {} if shared is None else shared
        state["text"] = text
        return state["text"]

    @app.get("/async")
    async def on_the_loop(text: str):
        state = {} if shared is None else shared
        state["text"] = text
        await asyncio.sleep(0.001)
        return state["text"]

    @app.get("/charge")
    async def charge_with_backoff(text: str):
        with contextlib.suppress(Exception):
            return charge(text)
        await asyncio.sleep(BACKOFF)
        await fastapi.concurrency.run_in_threadpool(time.sleep, BACKOFF)
        with contextlib.suppress(Exception):
            return charge(text)
        raise fastapi.HTTPException(503)

    return app


@contextlib.contextmanager
def serving(shared=None, loop="asyncio"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(make_app(shared), loop=loop, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, timeout=None, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE)


def asking(client, path):
    return lambda text: client.get(path, params={"text": text})


class UvicornTests(HarborTestCase):
    OPTIONS = {"scope": "tenant", "families": ["in_turn", "interleaved", "between_lines"]}  # noqa: RUF012

    def test_a_race_in_either_kind_of_handler_is_found_on_either_loop(self):
        for loop in "asyncio", "uvloop":
            for path in "/sync", "/async":
                with self.subTest(path, loop=loop), serving({}, loop) as client:
                    message = failure_of(self.assertIsolated, lambda: asking(client, path), **self.OPTIONS)  # noqa: B023
                    self.assertRegex(message, r"(?s)reached.*A paused .* test_uvicorn.py:\d+")

    def test_the_correct_twins_pass_also_with_a_server_for_each_trial(self):
        def serve():
            with serving() as client:
                yield asking(client, "/async")

        self.assertTrue(self.assertIsolated(serve, **self.OPTIONS).complete)
        with serving() as client:
            self.assertTrue(self.assertIsolated(lambda: asking(client, "/sync"), **self.OPTIONS).complete)

    def test_a_call_is_its_runs_and_its_backoff_is_skipped(self):
        self.watch(charge)
        self.simulateFailure("charge")
        with serving() as client:
            result = self.runOnce(asking(client, "/charge"), "17", identity=ANN, virtual_time=True)
        self.assertEqual([event.identity for event in result.log.select(called("charge"))], [ANN, ANN])

    def test_a_sweep_finds_the_second_charge_through_a_sync_or_an_async_client(self):
        async def ask_async(url):
            async with httpx.AsyncClient(timeout=None, trust_env=False) as client:
                return await client.get(url.join("/charge"), params={"text": "17"})

        def scenario(agent, input, most):
            self.assertLessEqual(len(self.runOnce(agent, input).log.select(called("charge"))), most)

        self.watch(charge)
        with serving() as client:
            for call in (asking(client, "/charge"), "17"), (ask_async, client.base_url):
                self.assertTrue(self.assertSurvivesFaults(lambda: scenario(*call, 2)).complete)  # noqa: B023
                failure_of(self.assertSurvivesFaults, lambda: scenario(*call, 1))  # noqa: B023

    def test_on_uvloop_a_sleep_is_real_and_the_hang_says_what_to_do(self):
        self.watch(charge)
        self.simulateFailure("charge")
        with serving(loop="uvloop") as client, self.assertRaisesRegex(Exception, 'loop="asyncio"'):
            client.get("/async?text=ready")
            self.runOnce(asking(client, "/charge"), "17", virtual_time=True, timeout=1)
