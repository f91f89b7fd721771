"""The small Django project, on the PostgreSQL that the environment names."""

from tests.integrations.django_project.settings import *  # noqa: F403

DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "shop"}}
