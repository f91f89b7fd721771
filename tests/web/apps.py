"""Apps that hand each request to their ``desk``, in each of the places where a service does its work."""

import asyncio
from contextlib import asynccontextmanager

import flask
from fastapi import BackgroundTasks, FastAPI, WebSocket


def mail(question, answer):
    """Where the answer goes when it is ready only after the response."""


@asynccontextmanager
async def lifespan(app):
    async def work():
        while True:
            text, reply = await app.jobs.get()
            answer = await app.desk.answer_async(text)
            if not reply.done():
                reply.set_result(answer)

    app.jobs = asyncio.Queue()
    workers = [asyncio.create_task(work()) for _ in range(2)]
    yield
    for worker in workers:
        worker.cancel()


def asgi_app(desk=None):
    app = FastAPI(lifespan=lifespan)
    app.desk = desk

    @app.get("/sync")
    def in_a_thread(text: str):
        return app.desk.answer(text)

    @app.get("/async")
    async def on_the_loop(text: str):
        return await app.desk.answer_async(text)

    @app.get("/background/sync")
    def afterwards_in_a_thread(text: str, tasks: BackgroundTasks):
        tasks.add_task(lambda: mail(text, app.desk.answer(text)))

    @app.get("/background/async")
    async def afterwards_on_the_loop(text: str, tasks: BackgroundTasks):
        async def finish():
            mail(text, await app.desk.answer_async(text))

        tasks.add_task(finish)

    @app.get("/worker")
    async def by_a_worker(text: str):
        reply = asyncio.get_running_loop().create_future()
        app.jobs.put_nowait((text, reply))
        return await reply

    @app.websocket("/socket")
    async def over_a_socket(socket: WebSocket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(await app.desk.answer_async(text))

    return app


def wsgi_app(desk):
    app = flask.Flask(__name__)

    @app.get("/sync")
    def in_the_callers_thread():
        return desk.answer(flask.request.args["text"])

    @app.get("/async")
    async def on_a_loop_of_its_own():
        return await desk.answer_async(flask.request.args["text"])

    return app
