"""Documents as frameworks really write them, each with a real app, and documents that can't be used."""

import itertools
import subprocess
import sys

from tests.routes.support import Me, Rows, Titled, WalkTestCase, blamed, notes_app, require, sign_in
from tests.support import PATIENCE, failure_of

require("apiflask", "drf_spectacular", "litestar")

import apiflask  # noqa: E402
import flask  # noqa: E402
import httpx  # noqa: E402
from fastapi import FastAPI, Form, HTTPException, UploadFile  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402
from pydantic import BaseModel, EmailStr, Field, HttpUrl  # noqa: E402

from tests.routes import litestar_app  # noqa: E402


def wsgi_client(app):
    return httpx.Client(transport=httpx.WSGITransport(app), base_url="http://localhost")


def add_flask_routes(app, is_buggy, takes=lambda view: view):
    notes = {}
    ids = itertools.count(1)

    def me():
        return flask.request.headers.get("Authorization") or flask.abort(401)

    def find(note_id, checks=True):
        note = notes.get(note_id)
        return note if note and (note["owner"] == me() or not checks) else flask.abort(404)

    @app.post("/notes")
    @takes
    def create(**_):
        note = {"id": next(ids), "owner": me(), "title": flask.request.json["title"]}
        notes[note["id"]] = note
        return note

    @app.get("/notes/<int:note_id>")
    def get(note_id):
        return find(note_id)

    @app.put("/notes/<int:note_id>")
    @takes
    def rename(note_id, **_):
        find(note_id, checks=not is_buggy)["title"] = flask.request.json["title"]
        return {}

    return app


class FrameworkTests(WalkTestCase):
    def tell_apart(self, client_for, operation, **options):
        with client_for(False) as client:
            coverage = self.assertRoutesIsolated(client.request, sign_in, **options)
        with client_for(True) as client:
            message = failure_of(self.assertRoutesIsolated, client.request, sign_in, **options)
        self.assertEqual(blamed(message), [operation])
        self.assertIn(operation, coverage.checked)
        self.assertEqual(coverage.unproven, ())

    def test_litestar(self):
        self.tell_apart(litestar_app.client, "GET /files/{file_id}", document="/schema/openapi.json")

    def test_apiflask(self):
        class NoteIn(apiflask.Schema):
            title = apiflask.fields.String(required=True, validate=apiflask.validators.Length(1, 16))

        def client_for(is_buggy):
            app = apiflask.APIFlask("notes")
            return wsgi_client(add_flask_routes(app, is_buggy, app.input(NoteIn)))

        self.tell_apart(client_for, "PUT /notes/{note_id}")

    def test_django_rest_framework(self):
        # Django's settings belong to a whole process.
        command = [sys.executable, "-m", "unittest", "tests.routes.django_app"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_flask_with_examples_and_no_document(self):
        examples = {
            "POST /notes": {"title": ...},
            "GET /notes/<int:note_id>": {},
            "PUT /notes/{note_id}": {"title": "About {}"},
        }

        def client_for(is_buggy):
            return wsgi_client(add_flask_routes(flask.Flask("notes"), is_buggy))

        self.tell_apart(client_for, "PUT /notes/{note_id}", document=None, examples=examples)


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []
    parent: "Tree | None" = None


class Contact(BaseModel):
    email: EmailStr
    site: HttpUrl = Field(examples=["https://real-host.example.com/"])
    nickname: str = Field(max_length=14)
    age: int = Field(gt=17)
    tree: Tree
    timezone: str | None = None


class ValueTests(WalkTestCase):
    def test_values_fit_their_schemas_and_name_no_real_host(self):
        app = FastAPI()
        contacts = Rows()

        @app.post("/contacts")
        async def create(body: Contact, me: Me):
            if body.timezone:
                raise HTTPException(400, "unknown timezone")
            return contacts.add(me, **body.model_dump(mode="json"))

        @app.get("/contacts/{id}")
        async def get(id: str, me: Me):
            return contacts.find(id, me)

        self.assertEqual(len(self.walk(app).checked), 2)
        for contact in contacts.values():
            self.assertRegex(contact["site"], r"^http://nowhere\.invalid/")
            self.assertRegex(contact["email"], r"@nowhere\.example$")

    def test_an_upload_is_sent_as_the_kind_of_file_that_is_asked_for(self):
        app, notes = notes_app()

        @app.post("/imports")
        async def upload(file: UploadFile, me: Me):
            if not file.filename.endswith(".csv"):
                raise HTTPException(415, "Only CSV files are taken.")
            return notes.add(me, title=(await file.read()).decode())

        self.assertIn("POST /imports", self.walk(app).checked)


ID = {"name": "id", "in": "path", "required": True}
TITLED = {"type": "object", "required": ["title"], "properties": {"title": {"type": "string"}}}
DOCUMENTS = {
    "2": {
        "swagger": "2.0",
        "host": "production.invalid",
        "basePath": "/v1",
        "definitions": {"Titled": TITLED},
        "paths": {
            "/notes": {
                "get": {},
                "post": {"parameters": [{"name": "note", "in": "body", "schema": {"$ref": "#/definitions/Titled"}}]},
            },
            "/notes/{id}": {"parameters": [{**ID, "type": "string"}], "get": {}},
            "/quick": {"post": {"parameters": [{"name": "title", "in": "formData", "type": "string"}]}},
        },
    },
    "3.0": {
        "openapi": "3.0.3",
        "servers": [{"url": "https://production.invalid/{version}", "variables": {"version": {"default": "v1"}}}],
        "components": {
            "parameters": {"Id": {**ID, "schema": {"type": "string"}}},
            "requestBodies": {"Note": {"content": {"application/json": {"schema": {"allOf": [TITLED]}}}}},
        },
        "paths": {
            "/notes": {"get": {}, "post": {"requestBody": {"$ref": "#/components/requestBodies/Note"}}},
            "/notes/{id}": {"get": {"parameters": [{"$ref": "#/components/parameters/Id"}]}},
        },
    },
    "3.1": {
        "openapi": "3.1.0",
        "servers": [{"url": "/v1"}],
        "paths": {
            "/notes": {
                "get": {},
                "post": {
                    "requestBody": {
                        "content": {
                            "application/json": {"schema": {"properties": {"title": {"type": ["null", "string"]}}}}
                        }
                    }
                },
            },
            "/notes/{id}": {"get": {}},
        },
    },
}


class VersionTests(WalkTestCase):
    def mounted(self, is_buggy):
        inner, notes = notes_app(unchecked=["get"] if is_buggy else [])

        @inner.post("/quick")
        async def quick(me: Me, title: str = Form()):
            return notes.add(me, title=title)

        app = FastAPI()
        app.mount("/v1", inner)
        return app

    def test_each_version_works_under_its_base_path(self):
        for version, document in DOCUMENTS.items():
            with self.subTest(version):
                self.assertTellsApart(self.mounted, "GET /notes/{id}", document=document)

    def test_a_base_path_that_the_client_adds_is_not_added_twice(self):
        with TestClient(self.mounted(False), base_url="http://testserver/v1") as client:
            self.assertEqual(len(self.assertRoutesIsolated(client.request, sign_in, DOCUMENTS["3.1"]).checked), 3)


class BadDocumentTests(WalkTestCase):
    def test_the_error_names_the_place(self):
        def posting(schema):
            return {
                "paths": {"/notes": {"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}}}
            }

        cases = [
            ({"openapi": "3.0.0"}, "no 'paths'"),
            ({"paths": {"notes": {}}}, "'notes'.*slash"),
            ({"paths": {"/notes": {"get": {"parameters": [{"in": "query"}]}}}}, r"GET /notes, parameters\[0\].*'name'"),
            (
                posting({"properties": {"tag": {"$ref": "#/nope"}}}),
                r"POST /notes, at body\.tag.*'#/nope' leads nowhere",
            ),
            (posting({"$ref": "other.yaml#/Note"}), "POST /notes.*another file"),
            ("/nowhere.json", "GET /nowhere.json gave no OpenAPI document in JSON: 404"),
            (None, "list the operations in examples="),
        ]
        for document, message in cases:
            with self.subTest(message), self.assertRaisesRegex(ValueError, message):
                self.walk(notes_app()[0], document=document)

    def test_a_broken_operation_that_is_skipped_is_not_read(self):
        app, _ = notes_app()

        @app.post("/odd")
        async def odd(body: Titled):
            raise AssertionError("It was called.")

        document = app.openapi()
        document["paths"]["/odd"]["post"]["requestBody"] = {"$ref": "#/nope"}
        self.assertEqual(self.walk(app, document=document, skip="/odd").skipped, ("POST /odd",))
