"""How other libraries' objects are recorded. Django's and Celery's are in tests/integrations."""

import array
import asyncio
import email
import importlib
import io
import sqlite3
import unittest
from contextlib import closing

from harbortest import run_once
from tests.integrations import require


def recorded(value):
    return run_once(lambda _: value).log.select("run.completed")[0].payload["output"]


def library(name):
    require(name.partition(".")[0])
    return importlib.import_module(name)


class DataTests(unittest.TestCase):
    def test_standard_containers_give_their_contents(self):
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            self.assertEqual(recorded(database.execute("select 'tea' as item").fetchone()), {"item": "tea"})
            self.assertEqual(recorded(database), "<Connection>")
        self.assertEqual(recorded(array.array("i", [1, 2])), [1, 2])
        mail = email.message_from_string("To: ann\n\nhello")
        self.assertEqual(recorded(mail), {"headers": [("To", "ann")], "body": "hello"})

    def test_a_pydantic_model_gives_its_fields_and_extras_and_is_left_as_it_was(self):
        pydantic = library("pydantic")

        class Customer(pydantic.BaseModel, extra="allow"):
            tags: list[str]
            friend: "Customer | None" = None

        customer = Customer(tags=["gold"], friend=Customer(tags=[], nickname="Bo"))
        expected = {"tags": ["gold"], "friend": {"tags": [], "friend": None, "nickname": "Bo"}}
        self.assertEqual(recorded(customer), expected)
        self.assertIsInstance(customer.friend, Customer)

    def test_an_attrs_class_gives_the_fields_that_are_set(self):
        attrs = library("attrs")
        kind = attrs.make_class("Row", {"tags": attrs.field(), "unset": attrs.field(init=False)}, slots=True)
        self.assertEqual(recorded(kind(["gold"])), {"tags": ["gold"]})

    def test_numpy_gives_lists_unless_huge(self):
        numpy = library("numpy")
        self.assertEqual(recorded([numpy.array(["a"]), numpy.int8(2)]), [["a"], 2])
        self.assertEqual(recorded(numpy.zeros(200_000)), "<float64 array of shape (200000,)>")

    def test_pandas_gives_its_cells(self):
        frame = library("pandas").DataFrame({"item": ["tea"]})
        self.assertEqual(recorded([frame, frame["item"]]), [{"item": ["tea"]}, ["tea"]])

    def test_a_sqlalchemy_row_gives_its_columns(self):
        engine = library("sqlalchemy").create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        with engine.connect() as connection:
            self.assertEqual(recorded(connection.exec_driver_sql("select 'tea' as item").one()), {"item": "tea"})


class HttpTests(unittest.TestCase):
    def assertResponse(self, response, body):
        seen = recorded(response)
        self.assertEqual((seen["status_code"], seen["body"]), (201, body))

    def test_httpx_gives_a_body_once_it_is_read(self):
        httpx = library("httpx")
        response = httpx.Response(201, content=iter([b"tea"]))
        self.assertResponse(response, None)
        response.read()
        self.assertResponse(response, "tea")
        seen = recorded(httpx.Request("POST", "http://shop.test/a", content="tea", headers={"Authorization": "x"}))
        self.assertEqual((seen["url"], seen["body"]), ("http://shop.test/a", "tea"))
        self.assertEqual(seen["headers"]["authorization"], "***")

    def test_httpx2_is_read_like_httpx(self):
        httpx = library("httpx2")
        self.assertResponse(httpx.Response(201, text="tea"), "tea")
        self.assertEqual(recorded(httpx.Request("POST", "http://shop.test/", content="tea"))["body"], "tea")

    def test_requests_gives_a_body_once_it_is_read(self):
        requests, urllib3 = library("requests"), library("urllib3")
        request = requests.Request("POST", "http://shop.test/", data={"item": "tea"}).prepare()
        raw = urllib3.HTTPResponse(io.BytesIO(b"tea"), status=201, preload_content=False)
        response = requests.adapters.HTTPAdapter().build_response(request, raw)
        self.assertResponse(response, None)
        self.assertEqual(response.text, "tea")
        self.assertResponse(response, "tea")
        self.assertResponse(urllib3.HTTPResponse(io.BytesIO(b"tea"), status=201), "tea")
        self.assertEqual(recorded(request)["body"], "item=tea")
        self.assertEqual(recorded(requests.Session()), "<Session>")

    def test_starlette_gives_its_body_but_no_stream(self):
        responses = library("starlette.responses")
        self.assertResponse(responses.JSONResponse("tea", 201), '"tea"')
        self.assertResponse(responses.StreamingResponse(iter(["tea"]), 201), None)

    def test_werkzeug_gives_its_body_but_no_stream(self):
        werkzeug = library("werkzeug")
        self.assertResponse(werkzeug.Response(["t", b"ea"], 201), "tea")
        self.assertResponse(werkzeug.Response(iter(["tea"]), 201), None)

    def test_aiohttp_gives_a_body_once_it_is_read(self):
        web, testing = library("aiohttp.web"), library("aiohttp.test_utils")

        async def reply(request):
            return web.Response(text="tea", status=201)

        async def fetch():
            async with testing.TestClient(testing.RawTestServer(reply)) as client:
                response = await client.get("/")
                self.assertResponse(response, None)
                await response.read()
                self.assertResponse(response, "tea")

        asyncio.run(fetch())
