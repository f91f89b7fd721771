"""What a walk accounts for, its options, and what it costs."""

import itertools
import json
import os
import pathlib
import re
import tempfile
from unittest import mock

from harbortest import Harness
from tests.routes.support import Me, Rows, WalkTestCase, add_resource, blamed, notes_app, sign_in
from tests.support import failure_of

# isort: split
from fastapi import FastAPI, HTTPException
from fastapi.testclient import TestClient
from pydantic import BaseModel, Field


def with_tenant(who):
    return {"Authorization": f"Bearer {who.tenant_id}/{who.user_id}"}


class Card(BaseModel):
    iban: str = Field(pattern=r"^[A-Z]{2}\d{4}$")
    label: str


def with_a_bit_of_everything():
    app, _ = notes_app()
    cards = Rows()

    @app.get("/health")
    async def health():
        return "fine"

    @app.get("/admin/users")
    async def users(me: Me):
        raise HTTPException(403)

    @app.post("/cards")
    async def card(body: Card, me: Me):
        return cards.add(me, label=body.label)

    @app.get("/cards/{id}")
    async def get_card(id: str, me: Me):
        return cards.find(id, me)

    return app


class CoverageTests(WalkTestCase):
    def test_each_operation_has_one_result_on_the_page_too(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.enterContext(mock.patch.dict(os.environ, HARBORTEST_REPORT_DIR=folder))
        coverage = self.walk(with_a_bit_of_everything(), skip="delete /notes/{note_id}", allow_unreached="* /cards*")
        self.assertEqual(coverage.checked, ("POST /notes", "GET /notes", "GET /notes/{id}", "PATCH /notes/{id}"))
        self.assertEqual(coverage.unproven, ("GET /health",))
        self.assertEqual(coverage.refused, ("GET /admin/users",))
        self.assertEqual(coverage.unreached, ("POST /cards", "GET /cards/{id}"))
        self.assertEqual(coverage.skipped, ("DELETE /notes/{id}",))
        self.assertIn("4 checked, 1 unproven, 1 refused, 2 unreached, 1 skipped", str(coverage))
        [facts] = [json.loads(path.read_text()) for path in pathlib.Path(folder).glob("*.json")]
        self.assertEqual(len(facts["tables"]["Operations"]), 9)

    def test_an_operation_that_never_worked_fails_until_it_has_an_example(self):
        message = self.failure(with_a_bit_of_everything())
        self.assertRegex(message, r"(?s)POST /cards.*-> 422.*'POST /cards': \{'iban': \.\.\., 'label': \.\.\.\}")
        coverage = self.walk(with_a_bit_of_everything(), examples={"POST /cards": {"iban": "XX0000"}})
        self.assertIn("GET /cards/{id}", coverage.checked)

    def test_a_stranger_who_is_only_rate_limited_proves_nothing(self):
        app, notes = notes_app()

        @app.get("/notes/{id}/text")
        async def text(id: str, me: Me):
            if notes.find(id, me, checks=False)["owner"] != me:
                raise HTTPException(429)
            return notes[id]["title"]

        self.assertIn("429, so a fault could have gone unseen: GET /notes/{id}/text.", self.failure(app))

    def test_a_short_rate_limit_is_waited_out(self):
        def build(is_buggy):
            app, notes = notes_app()
            requests = itertools.count()

            @app.get("/notes/{id}/text")
            async def text(id: str, me: Me):
                if next(requests) % 2 == 0:
                    raise HTTPException(429, headers={"Retry-After": "0"})
                return notes.find(id, me, checks=not is_buggy)["title"]

            return app

        self.assertTellsApart(build, "GET /notes/{id}/text")

    def test_the_conversation_finds_a_race_that_the_walk_cannot(self):
        def build(is_buggy):
            app, notes = notes_app()

            @app.get("/digest")
            def digest(me: Me):
                app.state.me = me
                return notes.of(app.state.me if is_buggy else me)

            return app

        def explore(is_buggy):
            with TestClient(build(is_buggy)) as client:
                conversation = self.assertRoutesIsolated(client.request, with_tenant).conversation
                families = ["between_lines"] if is_buggy else ["in_turn"]
                self.assertIsolated(
                    lambda: lambda request: client.request(**request), conversation, scope="user", families=families
                )

        explore(False)
        self.assertIn("canary", failure_of(explore, True))


class OptionTests(WalkTestCase):
    def faulty(self):
        return notes_app(unchecked=("get", "delete"))[0]

    def test_a_replay_tries_one_operation(self):
        self.assertEqual(blamed(self.failure(self.faulty(), replay="DELETE /notes/{id}")), ["DELETE /notes/{id}"])
        self.assertEqual(self.walk(self.faulty(), replay="PATCH /notes/{id}").checked, ("PATCH /notes/{id}",))

    def test_a_known_failure_passes_only_while_it_occurs(self):
        self.assertEqual(blamed(self.failure(self.faulty(), known="GET /notes/{id}")), ["DELETE /notes/{id}"])
        coverage = self.walk(self.faulty(), known=["GET /notes/{id}", "DELETE /notes/{id}"])
        self.assertFalse(coverage.complete)
        self.assertNotIn("GET /notes/{id}", coverage.checked)
        self.assertIn("did not occur", self.failure(notes_app()[0], known="GET /notes/{id}"))

    def test_a_budget_that_leaves_nothing_checked_is_no_pass(self):
        self.assertIn("Raise max_seconds=", self.failure(notes_app()[0], max_seconds=0))

    def test_a_slip_is_an_error_that_names_it(self):
        cases = [
            ({"skip": "DELETE /note/{id}"}, ValueError, r"skip=.*matches no operation.*'DELETE /notes/\{id\}'"),
            ({"examples": {"POST /nope": {}}}, ValueError, "examples=.*matches no operation"),
            ({"examples": ["POST /notes"]}, TypeError, "examples= maps"),
            ({"shared": [7]}, TypeError, "shared= takes patterns"),
            ({"replay": "interleaved/user/A/B"}, ValueError, "names no operation"),
            ({"scope": "team"}, ValueError, "Unknown scope"),
            ({"sign_in": lambda who: "token"}, TypeError, "must return the caller's headers"),
        ]
        for options, error, message in cases:
            with self.subTest(message), self.assertRaisesRegex(error, message):
                self.walk(notes_app()[0], **options)

    def test_a_send_that_gives_no_response_is_an_error(self):
        with self.assertRaisesRegex(TypeError, "send must return a response"):
            self.assertRoutesIsolated(lambda **keywords: {}, sign_in, notes_app()[0].openapi())


class CostTests(WalkTestCase):
    def requests_for(self, resources):
        app = FastAPI()
        for number in range(resources):
            add_resource(app, f"/things{number}")
        sent = []
        with Harness() as harness, TestClient(app) as client:

            def send(**keywords):
                sent.append(re.sub(r"cnryz\w+|(?<=[a-z])\d{6}", "", repr(keywords)))
                return client.request(**keywords)

            self.assertEqual(harness.assert_routes_isolated(send, with_tenant).requests, len(sent) - 1)
        return sent

    def test_requests_are_the_same_each_time_few_and_linear(self):
        few = self.requests_for(2)
        self.assertEqual(self.requests_for(2), few)
        self.assertLessEqual(len(few), 15 * 10)
        self.assertLessEqual(len(self.requests_for(20)), 11 * len(few))
