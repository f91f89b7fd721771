"""How other libraries' objects are recorded. Django's and Celery's are in tests/integrations."""

import array
import asyncio
import email
import gzip
import http.client
import importlib
import io
import pickle
import sqlite3
import tempfile
import unittest
from contextlib import closing
from types import SimpleNamespace

from harbortest import Harness, assert_no_leaks, called, canary, emit, find_leaks, match, run_once, run_once_async
from tests.integrations import require
from tests.support import ANN, BOB, failure_of


def recorded(value):
    return (
        run_once(lambda _: value, inline=asyncio._get_running_loop() is None)
        .log.select("run.completed")[0]
        .payload["output"]
    )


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

    def test_pandas_gives_its_cells_and_its_index(self):
        frame = library("pandas").DataFrame([["tea", "milk"]], columns=["item", "item"])
        self.assertEqual(recorded(frame), {"item": ["tea", "milk"]})
        frame.index = ["ann"]
        self.assertEqual(recorded(frame.iloc[:, 0]), {"index": ["ann"], "columns": {"item": ["tea"]}})

    def test_a_secret_is_checked_and_compared_but_never_shown(self):
        secret = library("pydantic").SecretStr
        log = run_once(lambda _: emit("a", value=secret(canary(BOB)))).log
        self.assertEqual(log.select("a")[0].payload, {"value": "***"})
        self.assertNotIn(canary(BOB), failure_of(assert_no_leaks, log) + log.to_html() + str(pickle.dumps(log)))
        counts = [len(log.select(match("a", value=secret(text)))) for text in (canary(BOB), "other")]
        self.assertEqual(counts, [1, 0])

    def test_a_sqlalchemy_result_gives_its_rows_and_keeps_them(self):
        sqlalchemy, orm = library("sqlalchemy"), library("sqlalchemy.orm")

        class Base(orm.DeclarativeBase): ...

        class Item(Base):
            __tablename__ = "items"
            name: orm.Mapped[str] = orm.mapped_column(primary_key=True)

        engine = sqlalchemy.create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        Base.metadata.create_all(engine)
        with orm.Session(engine) as session:
            session.add(tea := Item(name="tea"))
            for result, rows in [
                (session.scalars(sqlalchemy.select(Item)), [tea]),
                (session.execute(sqlalchemy.text("select * from items")), [("tea",)]),
                (session.execute(sqlalchemy.text("select * from items")).mappings(), [{"name": "tea"}]),
            ]:
                self.assertIn("'tea'", repr(recorded(result)))
                self.assertEqual((result.all(), recorded(result)), (rows, []))
            for lazy in (session.query(Item), session.scalars(sqlalchemy.select(Item).execution_options(yield_per=1))):
                self.assertIn("could not read", failure_of(assert_no_leaks, run_once(lambda it: it, lazy, inline=True)))

    def test_a_sqlalchemy_row_gives_its_columns(self):
        engine = library("sqlalchemy").create_engine("sqlite://")
        self.addCleanup(engine.dispose)
        with engine.connect() as connection:
            self.assertEqual(recorded(connection.exec_driver_sql("select 'tea' as item").one()), {"item": "tea"})


class ArgumentTests(unittest.TestCase):
    def assertSent(self, wrap):
        def send(value): ...

        with Harness() as harness:
            harness.watch(send)
            value = wrap(canary(BOB))
            self.assertTrue(find_leaks(harness.run_once(lambda _: send(value), identity=ANN)))
            result = harness.run_once(lambda _: send(value), identity=BOB)
            harness.assert_no_leaks(result)
            harness.assert_event_count(result, called("send", value=value), 1)
        return value

    def written(self, file, text):
        self.enterContext(file).write(text.encode())
        file.seek(3)
        return file

    def test_an_open_file_is_read_and_left_where_it_was(self):
        for make in (tempfile.TemporaryFile, tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile):
            with self.subTest(make):
                self.assertEqual(self.assertSent(lambda text, make=make: self.written(make(), text)).tell(), 3)

    def test_an_upload_gives_its_file(self):
        upload = library("starlette.datastructures").UploadFile
        self.assertSent(lambda text: upload(self.written(tempfile.TemporaryFile(), text)))  # noqa: SIM115

    def test_a_repeated_key_gives_all_its_values(self):
        self.assertSent(lambda text: library("httpx").QueryParams([("a", "1"), ("a", text), ("a", "2")]))

    def test_a_form_gives_its_fields(self):
        self.assertSent(lambda text: library("aiohttp").FormData({"a": text}))

    def test_a_statement_gives_its_parameters(self):
        sqlalchemy = library("sqlalchemy")
        self.assertSent(lambda text: sqlalchemy.select(1).where(sqlalchemy.column("a") == text))
        self.assertSent(lambda text: sqlalchemy.text("select :a").bindparams(a=text))

    def test_a_secret_that_is_no_text_is_checked(self):
        self.assertSent(lambda text: library("pydantic").Secret[dict]({"a": text}))

    def test_cookies_are_checked_but_never_shown(self):
        jar = self.assertSent(lambda text: library("httpx").Cookies({"a": text}))
        self.assertEqual(recorded(jar), {"cookies": "***"})


class HttpTests(unittest.TestCase):
    def assertResponse(self, response, body="tea"):
        seen = recorded(response)
        self.assertEqual((seen["status"], seen["body"]), (201, body))

    def test_httpx_gives_its_body_and_stays_unread(self):
        for httpx in map(library, ("httpx", "httpx2")):
            self.assertResponse(httpx.Response(201, text="tea"))
            packed = gzip.compress(b"tea")
            response = httpx.Response(201, content=iter([packed[:5], packed[5:]]), headers={"content-encoding": "gzip"})
            self.assertResponse(response)
            self.assertEqual(response.read(), b"tea")
            response = httpx.Response(201, content=chunks())
            self.assertResponse(response)
            self.assertEqual(asyncio.run(response.aread()), b"tea")
            seen = recorded(httpx.Request("POST", "http://shop.test/a", content="tea", headers={"Authorization": "x"}))
            self.assertEqual((seen["url"], seen["body"]), ("http://shop.test/a", "tea"))
            self.assertEqual(seen["headers"]["authorization"], "***")

    def test_a_body_that_the_run_used_up_fails_the_leak_check(self):
        response = library("httpx").Response(200, content=iter([b"tea"]))
        result = run_once(lambda _: [response, list(response.iter_bytes())])
        self.assertIn("output[0].body (Response)", failure_of(assert_no_leaks, result))

    def test_a_body_is_decoded_as_its_headers_say(self):
        response = library("werkzeug").Response
        self.assertResponse(response("tea".encode("utf-16"), 201, content_type="text/plain; charset=utf-16"))
        result = run_once(lambda _: response(b"\x8b\xff", headers={"Content-Encoding": "br"}))
        self.assertIn("compressed with br", failure_of(assert_no_leaks, result))

    def test_requests_and_urllib3_give_their_bodies_and_can_be_read_again(self):
        requests, urllib3 = library("requests"), library("urllib3")
        request = requests.Request("POST", "http://shop.test/", data={"item": "tea"}).prepare()

        def raw():
            body = io.BytesIO(gzip.compress(b"tea"))
            return urllib3.HTTPResponse(body, {"content-encoding": "gzip"}, 201, preload_content=False)

        for response, read in [
            (requests.adapters.HTTPAdapter().build_response(request, raw()), lambda it: it.content),
            (raw(), lambda it: it.data),
            (raw(), lambda it: it.read()),
            (raw(), lambda it: b"".join(it.stream())),
        ]:
            self.assertResponse(response)
            self.assertEqual(read(response), b"tea")
            self.assertResponse(response)
        self.assertEqual(recorded(request)["body"], {"item": "tea"})
        self.assertEqual(recorded(requests.Session()), "<Session>")

    def test_urllib_gives_its_body_and_can_be_read_again(self):
        reply = io.BytesIO(b"HTTP/1.1 201 Created\r\nContent-Length: 3\r\n\r\ntea")
        response = http.client.HTTPResponse(SimpleNamespace(makefile=lambda mode: reply))
        response.begin()
        self.assertResponse(response)
        self.assertEqual(response.read(), b"tea")

    def test_starlette_gives_its_body_its_stream_or_its_file(self):
        responses = library("starlette.responses")
        self.assertResponse(responses.JSONResponse("tea", 201))
        for body in (iter(["t", "ea"]), chunks()):
            response = responses.StreamingResponse(body, 201)
            self.assertResponse(response)
            self.assertEqual(library("starlette.testclient").TestClient(response).get("/").text, "tea")
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(b"tea")
            self.assertResponse(responses.FileResponse(file.name, 201))

    def test_werkzeug_gives_the_body_of_a_handler_and_of_its_client(self):
        werkzeug = library("werkzeug")
        for response in [
            werkzeug.Response(["t", b"ea"], 201),
            werkzeug.Response((letter for letter in "tea"), 201),
            werkzeug.Client(werkzeug.Response("tea", 201)).get("/"),
        ]:
            self.assertResponse(response)
            self.assertEqual(response.get_data(), b"tea")

    def test_aiohttp_gives_the_body_of_a_handler_and_of_its_client(self):
        web, testing = library("aiohttp.web"), library("aiohttp.test_utils")
        self.assertResponse(web.Response(text="tea", status=201))
        self.assertResponse(web.StreamResponse(status=201), "<StreamResponse>")

        async def reply(request):
            return web.Response(text="tea", status=201)

        async def fetch():
            async with testing.TestClient(testing.RawTestServer(reply)) as client:
                result = await run_once_async(lambda path: client.get(path), "/")
                self.assertEqual(result.log.select("run.completed")[0].payload["output"]["body"], "tea")
                self.assertEqual(await result.output.read(), b"tea")
                self.assertResponse(result.output)

        asyncio.run(fetch())

    def test_a_renamed_private_attribute_fails_the_leak_check_wherever_the_object_is(self):
        response = library("requests").Response()
        response._body = vars(response).pop("_content")
        for agent in (lambda _: response, lambda _: emit("a", reply=response)):
            self.assertIn("this version of requests: it has no _content", failure_of(assert_no_leaks, run_once(agent)))


async def chunks():
    yield b"t"
    yield b"ea"
