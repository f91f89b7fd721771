"""How a team turns each library on. None is imported until then, and none sends anything anywhere."""

import contextlib
import os
import tempfile


@contextlib.contextmanager
def sentry():
    import sentry_sdk

    sentry_sdk.init(dsn="")
    yield


@contextlib.contextmanager
def opentelemetry():
    from opentelemetry.instrumentation.threading import ThreadingInstrumentor

    ThreadingInstrumentor().instrument()
    yield
    ThreadingInstrumentor().uninstrument()


def freezegun():
    from freezegun import freeze_time

    return freeze_time("2020-01-01")


def time_machine():
    from time_machine import travel

    return travel("2020-01-01 12:00", tick=False)


@contextlib.contextmanager
def vcrpy():
    import vcr

    with tempfile.TemporaryDirectory() as folder, vcr.use_cassette(f"{folder}/none.yaml", record_mode="none"):
        yield


def requests_mock():
    from requests_mock import Mocker

    return Mocker()


def moto():
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    from moto import mock_aws

    return mock_aws()


@contextlib.contextmanager
def nest_asyncio():
    from nest_asyncio import apply

    apply()
    yield


@contextlib.contextmanager
def gevent():
    from gevent import monkey

    monkey.patch_all()
    yield


@contextlib.contextmanager
def eventlet():
    from eventlet import monkey_patch

    monkey_patch()
    yield
