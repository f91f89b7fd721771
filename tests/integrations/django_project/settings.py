"""One database in memory and one in a file, which really closes and commits."""

SECRET_KEY = "for-tests"
USE_TZ = True
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "tests.integrations.django_project"]
ROOT_URLCONF = "tests.integrations.django_project.shop"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
    "archive": {"ENGINE": "django.db.backends.sqlite3", "NAME": "archive.db", "TEST": {"NAME": "test_archive.db"}},
}
