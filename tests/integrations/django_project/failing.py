"""Two classes, so that the parallel runner uses two processes and must pickle each failure."""

from django.test import TestCase

from harbortest import HarborTestCase

from .shop import save


class Failing:
    def test_a_subtest_fails(self):
        self.watch(save)
        result = self.runOnce(lambda text: save("acme", text), "new")
        with self.subTest("order"):
            self.assertSequence(result, ["never.sent"])
        with self.subTest("agent"):
            self.runOnce(lambda _: 1 / 0)


class KitFirstTests(Failing, HarborTestCase, TestCase):
    pass


class DjangoFirstTests(Failing, TestCase, HarborTestCase):
    pass
