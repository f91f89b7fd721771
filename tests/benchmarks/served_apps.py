"""The apps of the ``routes`` table. Run as a program, it serves one on loopback and counts what it is asked."""

import contextlib
import itertools
import shutil
import socket
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import httpx
import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from tests.web import owner_checks

SERVICE = Path(__file__).parents[2] / "docs/examples/service"
NOUNS = (
    "note prompt agent folder report ticket order invoice contact project"
    " task label board card page form team plan rule tool"
)


class Draft(BaseModel):
    title: str
    text: str


class Record(Draft):
    id: int


async def sign_in(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]):
    if not credentials.credentials.startswith("token-"):
        raise HTTPException(401)
    return credentials.credentials


User = Annotated[str, Depends(sign_in)]


def add_resource(app, noun, numbers, is_buggy):
    """Add five operations. If it is buggy, the three that take an id don't check the owner."""
    records = {}
    owners = {}

    def find(id, user):
        if id not in records or not (is_buggy or owners[id] == user):
            raise HTTPException(404)
        return records[id]

    @app.post(f"/{noun}s", status_code=201)
    async def create(draft: Draft, user: User) -> Record:
        record = Record(id=next(numbers), **dict(draft))
        records[record.id] = record
        owners[record.id] = user
        return record

    @app.get(f"/{noun}s")
    async def list_own(user: User) -> list[Record]:
        return [record for record in records.values() if owners[record.id] == user]

    @app.get(f"/{noun}s/{{id}}")
    async def read(id: int, user: User) -> Record:
        return find(id, user)

    @app.put(f"/{noun}s/{{id}}")
    async def replace(id: int, draft: Draft, user: User) -> Record:
        records[id] = Record(id=find(id, user).id, **dict(draft))
        return records[id]

    @app.delete(f"/{noun}s/{{id}}", status_code=204)
    async def delete(id: int, user: User):
        del records[find(id, user).id]


def records_app(resources, is_buggy):
    app = FastAPI()
    numbers = itertools.count(1)
    for noun in NOUNS.split()[:resources]:
        add_resource(app, noun, numbers, is_buggy)
    return app


def example_app(stack, is_buggy):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "service")
    shutil.copytree(SERVICE, folder)
    if is_buggy:
        owner_checks.remove(folder, owner_checks.THREAD_CHECKS.values())
    sys.path.insert(0, str(folder))
    import scripted_model
    from app import create_app

    url = stack.enter_context(scripted_model.serving())  # With no rule it asks for no refund, so there is no bank.
    return create_app(httpx.AsyncClient(base_url=url, trust_env=False), ":memory:")


def counting(app):
    """Count the requests, and note each operation that gave a 2xx. ``GET /counts`` reports both."""
    counts = {"requests": 0, "reached": set()}
    app.get("/counts", include_in_schema=False)(lambda: counts)

    async def counted(scope, receive, send):
        async def note_and_send(message):
            if message["type"] == "http.response.start" and scope["path"] not in ("/counts", "/openapi.json"):
                counts["requests"] += 1
                if 200 <= message["status"] < 300:
                    counts["reached"].add(f"{scope['method']} {scope['route'].path}")
            await send(message)

        await app(scope, receive, note_and_send)

    return counted


def serve(name, variant):
    is_buggy = variant == "buggy"
    with contextlib.ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Otherwise each reply takes 40 ms.
        if name == "example":
            app = example_app(stack, is_buggy)
        else:
            app = records_app(int(name), is_buggy)
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(counting(app), log_level="critical")).run([listener])


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        serve(*sys.argv[1:])
