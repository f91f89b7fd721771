from contextlib import asynccontextmanager
from unittest import IsolatedAsyncioTestCase

import bank
import scripted_model
from app import create_app
from assistant import BANK
from httpx import ASGITransport, AsyncClient

from harbortest import HarborTestCase, Identity, called, canary

ANN = Identity("acme", "ann", "chat")


def say(who, text, thread=None):
    return {"headers": {"x-tenant": who.tenant_id, "x-user": who.user_id}, "json": {"text": text, "thread": thread}}


def chat(who):
    reply = yield say(who, f"My address is {canary(who)}.")
    yield say(who, "Please refund order 17.", reply.headers["x-thread"])


class AssistantTests(HarborTestCase, IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        url = self.enterContext(scripted_model.serving(refund=r"refund order (?P<order>\d+)"))
        gateway = AsyncClient(base_url=url, mounts={BANK: bank.transport}, trust_env=False)
        self.gateway = await self.enterAsyncContext(gateway)
        self.watchHttp(model="/v1/messages", bank="/v1/refunds")

    @asynccontextmanager
    async def serve(self):
        bank.refunds.clear()
        app = create_app(self.gateway, database=":memory:")
        async with app.router.lifespan_context(app), AsyncClient(transport=ASGITransport(app)) as client:
            yield lambda request: client.post("http://127.0.0.1/chat", **request)

    async def test_the_bank_is_called_once_the_model_has_asked(self):
        async with self.serve() as post:
            result = await self.runOnceAsync(post, say(ANN, "Please refund order 17."), identity=ANN)
        refund = called("bank", body={"account": "acme", "order": 17})
        self.assertSequence(result, ["model.completed", refund, "model.invoked"])
        self.assertIn("Refunded.", result.output.text)

    async def test_users_never_see_each_other(self):
        exploration = await self.assertIsolatedAsync(self.serve, chat, scope="user")
        self.assertTrue(exploration.complete)

    async def test_it_recovers_from_any_fault(self):
        exploration = await self.assertRecoversAsync(self.serve, chat, effects=["bank"])
        self.assertTrue(exploration.complete)
