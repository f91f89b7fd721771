"""A shop's assistant. It chats, reads a thread's files, remembers what a user has asked, and refunds orders."""

import asyncio
import logging
import uuid

import httpx

logger = logging.getLogger("assistant")

BANK = "https://bank.invalid"
REFUND = {
    "name": "refund",
    "description": "Refund one of the customer's orders.",
    "input_schema": {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
}


class Assistant:
    def __init__(self, db, http):
        self.db = db
        self.http = http
        self.topics = {}  # A cache of the titles of each user's threads.
        self.untitled = asyncio.Queue()

    def start_thread(self, tenant, user, text):
        thread = uuid.uuid4().hex
        self.db.execute("INSERT INTO threads (id, tenant, user) VALUES (?, ?, ?)", (thread, tenant, user))
        self.untitled.put_nowait((tenant, user, thread, text))
        return thread

    def recall(self, tenant, user):
        if (tenant, user) not in self.topics:
            rows = self.db.execute("SELECT title FROM threads WHERE tenant = ? AND user = ?", (tenant, user))
            self.topics[tenant, user] = [title for (title,) in rows if title]
        return self.topics[tenant, user]

    def forget(self, tenant, user):
        self.topics.pop((tenant, user), None)

    def messages(self, thread):
        rows = self.db.execute("SELECT role, content FROM messages WHERE thread = ? ORDER BY rowid", (thread,))
        return [dict(row) for row in rows]

    def add_message(self, thread, role, content):
        # Selecting the thread adds nothing if it was deleted while the model was answering.
        self.db.execute("INSERT INTO messages SELECT id, ?, ? FROM threads WHERE id = ?", (role, content, thread))

    async def ask_model(self, system, messages, tools=()):
        request = {"model": "small", "max_tokens": 1000, "system": system, "messages": messages, "tools": tools}
        reply = await self.http.post("/v1/messages", json=request)
        return reply.raise_for_status().json()["content"][-1]

    async def refund(self, tenant, order):
        key = uuid.uuid4().hex
        for delay in (0, 2, 30):
            await asyncio.sleep(delay)
            try:
                body = {"account": tenant, "order": order}
                reply = await self.http.post(f"{BANK}/v1/refunds", json=body, headers={"idempotency-key": key})
            except httpx.TransportError:
                continue
            if reply.status_code not in (429, 503):
                return "Refunded." if reply.is_success else "The bank refused."
        return "The bank is not answering."

    async def answer(self, tenant, user, thread, text):
        files = [content for (content,) in self.db.execute("SELECT text FROM files WHERE thread = ?", (thread,))]
        system = "\n".join(["You help a shop's customer. Their topics and files:", *self.recall(tenant, user), *files])
        self.add_message(thread, "user", text)
        messages = self.messages(thread)
        try:
            block = await self.ask_model(system, messages, [REFUND])
            if block["type"] == "tool_use":
                outcome = await self.refund(tenant, block["input"]["order"])
                result = {"type": "tool_result", "tool_use_id": block["id"], "content": outcome}
                messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
                block = await self.ask_model(system, messages, [REFUND])
        except httpx.HTTPError:
            return "Sorry, please try again later."
        self.add_message(thread, "assistant", block["text"])
        return block["text"]

    async def write_titles(self):
        while True:
            tenant, user, thread, text = await self.untitled.get()
            try:
                block = await self.ask_model("Write a title.", [{"role": "user", "content": text}])
            except httpx.HTTPError:
                logger.info("Thread %s stays untitled.", thread)
                continue
            self.db.execute("UPDATE threads SET title = ? WHERE id = ? AND title IS NULL", (block["text"], thread))
            self.forget(tenant, user)
