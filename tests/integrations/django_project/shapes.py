"""How Django's objects are recorded."""

import logging

from django.http import HttpResponse, HttpResponseRedirect, JsonResponse, StreamingHttpResponse
from django.template.response import SimpleTemplateResponse
from django.test import RequestFactory, TestCase
from django.utils.functional import SimpleLazyObject
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy

from harbortest import HarborTestCase, canary, find_leaks
from tests.support import ANN, BOB

from .models import Note

SECRET = canary(ANN)


def evaluated(value):
    bool(value)
    return value


class ShapeTests(HarborTestCase, TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.note = Note.objects.create(text=SECRET, parent=Note.objects.create(text="top"))
        Note.objects.create(text="reply", parent=cls.note)

    def leaks(self, value):
        with self.assertNumQueries(0):
            return find_leaks(self.runOnce(lambda _: [value], identity=BOB))

    def test_the_leak_check_sees_what_is_loaded(self):
        notes, cookie = Note.objects, HttpResponse()
        cookie.set_cookie("last", SECRET)
        for name, value in {
            "model": self.note,
            "file": evaluated(Note(file=SECRET).file),
            "queryset": evaluated(notes.all()),
            "raw": evaluated(notes.raw(f"select * from {Note._meta.db_table}")),
            "values": evaluated(notes.values()),
            "values_list": evaluated(notes.values_list("text", named=True)),
            "select_related": notes.select_related("parent").get(text="reply"),
            "prefetch_related": notes.prefetch_related("replies").get(text="top"),
            "lazy text": gettext_lazy(SECRET),
            "lazy format": format_lazy("{card}", card=SECRET),
            "lazy object": evaluated(SimpleLazyObject(lambda: self.note)),
            "json": JsonResponse({"card": SECRET}),
            "redirect": HttpResponseRedirect(f"/{SECRET}"),
            "cookie": cookie,
            "unrendered": SimpleTemplateResponse("page.html", {"card": SECRET}),
            "test client": self.client.get("/notes"),
            "request": RequestFactory().get("/", {"q": SECRET}),
        }.items():
            with self.subTest(name):
                self.assertTrue(self.leaks(value))

    def test_what_is_not_loaded_stays_so(self):
        deferred = Note.objects.defer("text").get(text=SECRET)
        for value in (Note.objects.all(), Note.objects, deferred, SimpleLazyObject(Note.objects.first)):
            self.assertFalse(self.leaks(value))

    def test_a_streamed_body_is_read_and_can_be_read_again(self):
        stream = StreamingHttpResponse(letter for letter in SECRET)
        self.assertTrue(self.leaks(stream))
        self.assertEqual(stream.getvalue(), SECRET.encode())

    def test_a_query_that_has_not_run_fails_the_leak_check(self):
        with self.assertNumQueries(0), self.assertRaisesRegex(AssertionError, r"output.notes \(QuerySet"):
            self.assertNoLeaks(self.runOnce(lambda _: {"notes": Note.objects.all()}))

    def test_a_record_that_nobody_prints_runs_no_query(self):
        with self.assertNumQueries(0):
            log = self.runOnce(lambda _: logging.getLogger("shop").info("%s", Note.objects.all())).log
        self.assertEqual(log.select("log.record")[0].payload["message"], "<QuerySet>")
