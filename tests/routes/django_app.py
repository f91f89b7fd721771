"""A Django REST framework service with sessions and CSRF tokens, and its test. It runs in a process of its own."""

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["localhost"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    STORAGES={"default": {"BACKEND": "django.core.files.storage.InMemoryStorage"}},
    REST_FRAMEWORK={
        "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
        "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    },
    SPECTACULAR_SETTINGS={"SERVE_INCLUDE_SCHEMA": False},
)
django.setup()

import httpx  # noqa: E402
from django import test  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.db import connection, models  # noqa: E402
from django.urls import path  # noqa: E402
from drf_spectacular.views import SpectacularAPIView  # noqa: E402
from rest_framework import routers, serializers, viewsets  # noqa: E402

from harbortest import HarborTestCase  # noqa: E402


class Folder(models.Model):
    owner = models.ForeignKey(User, models.CASCADE)
    name = models.CharField(max_length=40)

    class Meta:
        app_label = "auth"


class Report(models.Model):
    owner = models.ForeignKey(User, models.CASCADE)
    folder = models.ForeignKey(Folder, models.CASCADE, related_name="reports")
    title = models.CharField(max_length=40)
    file = models.FileField()

    class Meta:
        app_label = "auth"


class FolderSerializer(serializers.ModelSerializer):
    reports = serializers.SlugRelatedField("title", many=True, read_only=True)

    class Meta:
        model = Folder
        fields = ("id", "name", "reports")


class ReportSerializer(serializers.ModelSerializer):
    checks_the_folder = True

    class Meta:
        model = Report
        fields = ("id", "folder", "title", "file")

    def validate_folder(self, folder):
        if self.checks_the_folder and folder.owner != self.context["request"].user:
            raise serializers.ValidationError("No such folder.")
        return folder


class Owned(viewsets.ModelViewSet):
    def get_queryset(self):
        return self.queryset.filter(owner=self.request.user)

    def perform_create(self, serializer):
        serializer.save(owner=self.request.user)


class Folders(Owned):
    queryset = Folder.objects.all()
    serializer_class = FolderSerializer


class Reports(Owned):
    queryset = Report.objects.all()
    serializer_class = ReportSerializer


router = routers.SimpleRouter()
router.register("api/folders", Folders)
router.register("api/reports", Reports)
urlpatterns = [*router.urls, path("api/schema/", SpectacularAPIView.as_view())]


def setUpModule():
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Folder)
        editor.create_model(Report)


def sign_in(who):
    browser = test.Client()
    browser.force_login(User.objects.create(username=who.user_id))
    return {"Cookie": f"sessionid={browser.cookies['sessionid'].value}; csrftoken={'a' * 32}"}


class Tests(HarborTestCase, test.TestCase):
    def walk(self):
        with httpx.Client(transport=httpx.WSGITransport(get_wsgi_application()), base_url="http://localhost") as client:
            return self.assertRoutesIsolated(client.request, sign_in, "/api/schema/")

    def test_the_correct_service_is_checked_in_full(self):
        coverage = self.walk()
        self.assertEqual(len(coverage.checked), 12, coverage)

    def test_a_foreign_key_that_is_not_checked_is_caught(self):
        ReportSerializer.checks_the_folder = False
        self.addCleanup(setattr, ReportSerializer, "checks_the_folder", True)
        with self.assertRaisesRegex(AssertionError, "(?s)POST /api/reports/: B changed.*PATCH /api/reports/{id}/: B"):
            self.walk()
