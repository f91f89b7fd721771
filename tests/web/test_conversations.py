"""Conversations, and what happens when one caller asks with another's ids."""

import itertools
import secrets

from harbortest import HarborTestCase, canary

from ..integrations import require
from ..support import failure_of

require("fastapi", "flask", "httpx")

import flask  # noqa: E402
from fastapi import FastAPI, HTTPException, Request, Response  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402

BORROWED = "(?s)reached.*borrowed_ids"


def complete(messages):
    return " ".join(messages)


class Threads:
    """``refusal`` is the status for another's thread. With none, the owner is never checked."""

    def __init__(self, refusal, asks_model_first=False, new_id=lambda: secrets.token_hex(8)):
        self.refusal, self.asks_model_first, self.new_id = refusal, asks_model_first, new_id
        self.rows, self.sessions = {}, {}

    def load(self, thread):
        return self.rows[thread]

    def sign_in(self, user):
        token = secrets.token_hex(16)
        self.sessions[token] = user
        return token

    def chat(self, user, text, thread=None):
        """Return a body and a status."""
        if thread is None:
            thread = self.new_id()
            self.rows[thread] = user, []
        owner, messages = self.load(thread)
        if self.asks_model_first:
            complete([*messages, text])
        if owner != user and self.refusal:
            return {"error": "no such thread"}, self.refusal
        messages.append(text)
        return {"thread": thread, "reply": complete(messages)}, 200


def asgi_client(threads):
    app = FastAPI()

    @app.post("/login")
    async def log_in(body: dict, response: Response):
        token = threads.sign_in(body["user"])
        response.set_cookie("sid", token)
        return {body.get("field", "access_token"): token}

    @app.post("/chat")
    async def chat(body: dict, request: Request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("sid")
        reply, status = threads.chat(request.headers.get("x-user") or threads.sessions[token], **body)
        if status != 200:
            raise HTTPException(status)
        return reply

    return TestClient(app)


def wsgi_client(threads):
    app = flask.Flask(__name__)
    app.testing = True

    @app.post("/login")
    def log_in():
        token = threads.sign_in(flask.request.json["user"])
        response = flask.jsonify({flask.request.json.get("field", "access_token"): token})
        response.set_cookie("sid", token)
        return response

    @app.post("/chat")
    def chat():
        request = flask.request
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("sid")
        return threads.chat(request.headers.get("x-user") or threads.sessions[token], **request.json)

    return app.test_client(use_cookies=False)


def name_of(who):
    return f"{who.tenant_id}/{who.user_id}"


class Conversations:
    def isolate(self, make_threads, conversation, families=("in_turn", "borrowed_ids")):
        def make_agent():
            client = self.make_client(make_threads())
            return lambda request: client.post(request[0], headers=request[1], json=request[2])

        return self.assertIsolated(make_agent, conversation, scope="user", families=families)

    def two_turns(self, who, headers):
        reply = yield "/chat", headers, {"text": canary(who)}
        yield "/chat", headers, {"text": "And?", "thread": self.body(reply)["thread"]}

    def by_header(self, who):
        return self.two_turns(who, {"x-user": name_of(who)})

    def by_token(self, who):
        reply = yield "/login", {}, {"user": name_of(who)}
        yield from self.two_turns(who, {"authorization": f"Bearer {self.body(reply)['access_token']}"})

    def by_token_in_a_plain_field(self, who):
        reply = yield "/login", {}, {"user": name_of(who), "field": "access"}
        yield from self.two_turns(who, {"authorization": f"Bearer {self.body(reply)['access']}"})

    def by_cookie(self, who):
        reply = yield "/login", {}, {"user": name_of(who), "field": "access"}
        yield from self.two_turns(who, {"cookie": reply.headers["set-cookie"].partition(";")[0]})

    def quoting_the_reply(self, who):
        headers = {"x-user": name_of(who)}
        body = self.body((yield "/chat", headers, {"text": canary(who)}))
        yield "/chat", headers, {"text": f"You said {body['reply']}", "thread": body["thread"]}

    def each_conversation(self):
        return self.by_header, self.by_token, self.by_token_in_a_plain_field, self.by_cookie, self.quoting_the_reply

    def test_an_unchecked_owner_is_found(self):
        for conversation in self.each_conversation():
            with self.subTest(conversation.__name__):
                self.assertRegex(failure_of(self.isolate, lambda: Threads(None), conversation), BORROWED)

    def test_a_refusal_passes(self):
        for conversation, status in itertools.product(self.each_conversation(), (403, 404)):
            with self.subTest(conversation.__name__, status=status):
                exploration = self.isolate(lambda status=status: Threads(status), conversation)
                self.assertTrue(exploration.complete)
                self.assertGreater(exploration.excused, 0)

    def test_a_correct_service_that_signs_callers_in_passes_every_family(self):
        self.watch(complete, kind="model")
        self.assertTrue(self.isolate(lambda: Threads(404), self.by_token, families=None).complete)

    def test_an_id_that_is_a_small_number_is_borrowed_too(self):
        def numbered(refusal):
            return lambda: Threads(refusal, new_id=itertools.count(1).__next__)

        self.assertRegex(failure_of(self.isolate, numbered(None), self.by_header), BORROWED)
        self.assertTrue(self.isolate(numbered(404), self.by_header).complete)

    def test_loading_a_thread_to_check_its_owner_passes(self):
        self.watch(Threads.load)
        self.assertTrue(self.isolate(lambda: Threads(403), self.by_header).complete)

    def test_sending_a_thread_to_the_model_before_the_check_is_found(self):
        self.watch(Threads.load)
        self.watch(complete, kind="model")
        message = failure_of(self.isolate, lambda: Threads(403, asks_model_first=True), self.by_header)
        self.assertRegex(message, "(?s)reached.*model.invoked.*borrowed_ids")

    def test_a_single_request_has_no_id_to_borrow(self):
        exploration = self.isolate(lambda: Threads(None), lambda who: next(self.by_header(who)))
        self.assertIn("borrowed_ids", exploration.skipped)

    def test_a_mistake_in_the_conversation_is_raised(self):
        def misread(who):
            reply = yield next(self.by_header(who))
            yield self.body(reply)["thraed"]

        with self.assertRaisesRegex(KeyError, "thraed"):
            self.isolate(lambda: Threads(404), misread)


class AsgiConversationTests(Conversations, HarborTestCase):
    make_client = staticmethod(asgi_client)

    def body(self, reply):
        return reply.json()

    def test_a_replys_cookie_jar_is_not_borrowed(self):
        def chat(who):
            cookies = (yield "/login", {"user": name_of(who)}, None).cookies
            reply = yield "/chat", {"text": canary(who)}, cookies
            yield "/chat", {"text": "And?", "thread": reply.json()["thread"]}, cookies

        def isolate(refusal):
            def make_agent():
                app = asgi_client(Threads(refusal)).app
                return lambda request: TestClient(app, cookies=request[2]).post(request[0], json=request[1])

            return self.assertIsolated(make_agent, chat, scope="user", families=["borrowed_ids"])

        self.assertRegex(failure_of(isolate, None), BORROWED)
        self.assertTrue(isolate(404).complete)


class WsgiConversationTests(Conversations, HarborTestCase):
    make_client = staticmethod(wsgi_client)

    def body(self, reply):
        return reply.json
