"""A token or another value that was issued to one caller may not reach another. Common values may."""

import base64
import contextlib
import datetime
import hashlib
import threading
import time

from harbortest import call_tool, canary
from tests.corpus.parts import me
from tests.explore.isolation.notes import FamilyCase
from tests.explore.isolation.support import SharedStateCase, model, quota, send, sign_in


class IssuedValueTests(SharedStateCase):
    def test_an_old_token_that_is_kept_when_a_sign_in_fails_is_a_leak(self):
        def answer(state, text):
            client = state.setdefault("client", threading.local())
            with contextlib.suppress(Exception):
                client.token = sign_in(me().tenant_id)
            return send(text=text, token=getattr(client, "token", None))

        self.leaks(answer)

    def test_a_token_in_anothers_error_is_a_leak(self):
        def answer(state, text):
            token = state.setdefault("token", sign_in(me().tenant_id))
            try:
                return model(text)
            except Exception:
                raise OSError(f"failed with {token}") from None

        self.leaks(answer, scope="tenant")

    def test_a_token_that_is_encoded_for_basic_auth_is_a_leak(self):
        def answer(state, text):
            header = state.setdefault("h", base64.b64encode(f"api:{sign_in(me().tenant_id)}".encode()).decode())
            return send(text=text, auth="Basic " + header)

        self.leaks(answer)

    def signed_in(self, who):
        return (canary(who), "tok1" + hashlib.md5(repr(who).encode()).hexdigest())

    def test_a_token_from_anothers_input_is_a_leak(self):
        self.leaks(lambda state, request: send(text=request[0], key=state.setdefault("k", request[1])), self.signed_in)

    def test_a_token_that_was_exchanged_for_anothers_is_a_leak(self):
        self.leaks(
            lambda state, request: send(text=request[0], key=state.setdefault("k", sign_in(request[1]))), self.signed_in
        )

    def test_a_number_is_not_taken_for_a_time(self):
        def limited(key):
            return lambda state, text: send(text=text, limit=state.setdefault(key(), quota(me().tenant_id)))

        self.passes(limited(lambda: me().tenant_id), scope="tenant", families="in_turn")
        self.leaks(limited(lambda: "all"), scope="tenant", families="in_turn")


class CommonValueTests(SharedStateCase):
    def test_a_timestamp_in_a_result_belongs_to_nobody(self):
        def now():
            return datetime.datetime.now().isoformat(timespec="seconds")

        self.catalog.register(lambda tenant: {"saved_at": now()}, name="store")

        def answer(state, text):
            send(prompt=f"It is {now()}. {text}")
            time.sleep(1)
            return call_tool("store", me().tenant_id)

        self.passes(answer)

    def test_an_epoch_time_in_a_result_belongs_to_nobody(self):
        self.catalog.register(lambda tenant: {"created": int(time.time())}, name="store")

        def answer(state, text):
            time.sleep(0.7)
            call_tool("store", me().tenant_id)
            return send(text=text, at=int(time.time()))

        self.passes(answer)

    def test_a_setting_that_tenants_have_in_common_by_chance_is_no_leak(self):
        def shard(tenant):
            return f"db{hashlib.md5(tenant.encode()).digest()[0] % 3}.eu-west-1.example.com"

        self.catalog.register(shard, name="shard")

        def answer(state, text):
            state[me().tenant_id] = state.get(me().tenant_id) or call_tool("shard", me().tenant_id)
            return send(text=text, host=state[me().tenant_id])

        for _ in range(6):
            self.passes(answer, families=["lookalike_ids"])

    def test_a_default_that_is_also_some_tenants_setting_is_no_leak(self):
        self.catalog.register(
            lambda t: "gpt-4o-mini-2024-07-18" if t.startswith("acme") else "gpt-4o-2024-08-06", name="pick"
        )

        def answer(state, text):
            try:
                name = call_tool("pick", me().tenant_id)
            except Exception:
                name = "gpt-4o-mini-2024-07-18"
            return send(text=text, model=name)

        self.passes(answer, scope="tenant")


class MessageTests(FamilyCase):
    family = ("in_turn",)

    def test_what_all_callers_tokens_share_is_not_called_one_callers(self):
        def make_agent():
            texts = []

            def agent(request):
                texts.append(request["text"])
                return list(texts) if request["url"] == "/api/projects/" else request["text"]

            return agent

        def chat(who):
            project = hashlib.sha256(who.user_id.encode()).hexdigest()
            yield {"url": f"/api/projects/1{project}", "text": canary(who, "user")}
            yield {"url": "/api/projects/", "text": ""}

        message = self.fails("reached", make_agent, chat)
        self.assertIn("'url': '/api/projects/'", message)
        self.assertIn("'url': '<issued to A>'", message)
        self.assertNotIn("/api/projects/1", message)
