"""A shop's assistant, served to many tenants. It chats, remembers what a user has asked, and refunds orders."""

import asyncio
import json
import logging
import sqlite3
import uuid
from contextlib import asynccontextmanager, closing
from typing import Annotated

import httpx
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

logger = logging.getLogger("assistant")

SCHEMA = """
CREATE TABLE IF NOT EXISTS threads (id TEXT PRIMARY KEY, tenant TEXT, user TEXT, title TEXT);
CREATE TABLE IF NOT EXISTS messages (thread TEXT, role TEXT, content TEXT);
"""


class Question(BaseModel):
    text: str
    thread: str | None = None


class Assistant:
    def __init__(self, db, http):
        self.db, self.http = db, http
        self.topics = {}  # A cache of the titles of each user's threads.
        self.untitled = asyncio.Queue()

    def open_thread(self, tenant, user, question):
        if question.thread is None:
            thread = uuid.uuid4().hex
            self.db.execute("INSERT INTO threads VALUES (?, ?, ?, NULL)", (thread, tenant, user))
            self.untitled.put_nowait((tenant, user, thread, question.text))
            return thread
        owner = self.db.execute("SELECT tenant, user FROM threads WHERE id = ?", (question.thread,)).fetchone()
        if owner != (tenant, user):
            raise HTTPException(404, "No such thread.")
        return question.thread

    def recall(self, tenant, user):
        if (tenant, user) not in self.topics:
            rows = self.db.execute("SELECT title FROM threads WHERE tenant = ? AND user = ?", (tenant, user))
            self.topics[tenant, user] = [title for (title,) in rows if title]
        return self.topics[tenant, user]

    def add_message(self, thread, role, content):
        """Return the thread's messages, with the new one."""
        self.db.execute("INSERT INTO messages VALUES (?, ?, ?)", (thread, role, content))
        rows = self.db.execute("SELECT role, content FROM messages WHERE thread = ? ORDER BY rowid", (thread,))
        return [{"role": role, "content": content} for role, content in rows]

    async def ask_model(self, system, messages):
        reply = await self.http.post("/v1/messages", json={"system": system, "messages": messages})
        return reply.raise_for_status().json()

    async def refund(self, tenant, order):
        key = uuid.uuid4().hex
        for delay in (0, 2, 30):
            await asyncio.sleep(delay)
            try:
                body = {"account": tenant, "order": order}
                reply = await self.http.post("/v1/refunds", json=body, headers={"idempotency-key": key})
            except httpx.TransportError:
                continue
            if reply.status_code not in (429, 503):
                return "Refunded." if reply.is_success else "The bank refused."
        return "The bank is not answering."

    async def answer(self, tenant, user, thread, text):
        system = f"You help a shop's customer, who has asked about: {self.recall(tenant, user)}"
        try:
            reply = await self.ask_model(system, self.add_message(thread, "user", text))
            if "refund" in reply:
                outcome = await self.refund(tenant, reply["refund"])
                reply = await self.ask_model(system, self.add_message(thread, "tool", outcome))
        except httpx.HTTPError:
            return "Sorry, please try again later."
        self.add_message(thread, "assistant", reply["text"])
        return reply["text"]

    async def write_titles(self):
        while True:
            tenant, user, thread, text = await self.untitled.get()
            try:
                reply = await self.ask_model("Write a title.", [{"role": "user", "content": text}])
            except httpx.HTTPError:
                logger.info("Thread %s stays untitled.", thread)
                continue
            self.db.execute("UPDATE threads SET title = ? WHERE id = ?", (reply["text"], thread))
            self.topics.pop((tenant, user), None)


def create_app(http, database="assistant.db"):
    """``http`` is an ``httpx.AsyncClient`` for the gateway to the model and the bank."""

    @asynccontextmanager
    async def lifespan(app):
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            db.executescript(SCHEMA)
            app.state.assistant = Assistant(db, http)
            worker = asyncio.create_task(app.state.assistant.write_titles())
            yield
            worker.cancel()

    app = FastAPI(lifespan=lifespan)

    async def sign_in(x_tenant: Annotated[str, Header()], x_user: Annotated[str, Header()]):
        """The proxy in front of the service has checked the caller's token, and set these headers."""
        return x_tenant, x_user

    @app.post("/chat")
    async def chat(question: Question, caller: Annotated[tuple, Depends(sign_in)]):
        thread = app.state.assistant.open_thread(*caller, question)

        async def events():
            text = await app.state.assistant.answer(*caller, thread, question.text)
            for start in range(0, len(text), 20):
                yield f"data: {json.dumps({'text': text[start : start + 20]})}\n\n"

        return StreamingResponse(events(), media_type="text/event-stream", headers={"x-thread": thread})

    return app
