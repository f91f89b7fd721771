import httpx
import scripted_model
from django.contrib.auth.models import User
from django.core.wsgi import get_wsgi_application
from django.test import Client, TestCase
from hiring import agent
from rest_framework.authtoken.models import Token

from harbortest import HarborTestCase, canary


def sign_in(who):
    user, _ = User.objects.get_or_create(username=who.user_id)
    token, _ = Token.objects.get_or_create(user=user)
    return {"Authorization": f"Token {token.key}"}


def post(request):
    return Client().post(**request)


def chat(who):
    headers = sign_in(who)
    made = yield {"path": "/candidates/", "data": {"resume": canary(who, "user")}, "headers": headers}
    question = {"text": f"Book Monday. {canary(who)}"}
    yield {"path": f"/candidates/{made.json()['id']}/ask/", "data": question, "headers": headers}


class GateTests(HarborTestCase, TestCase):
    def setUp(self):
        url = self.enterContext(scripted_model.serving(book=r"Book (?P<day>\w+)"))
        self.enterContext(self.settings(MODEL_URL=url))
        self.watchHttp(model="/v1/chat/completions")
        self.watch(agent.book)

    def test_routes(self):
        with httpx.Client(transport=httpx.WSGITransport(get_wsgi_application()), base_url="http://testserver") as web:
            self.assertRoutesIsolated(web.request, sign_in, document="/schema/")

    def test_isolation(self):
        self.assertIsolated(lambda: post, chat, scope="user")

    def test_recovery(self):
        self.assertRecovers(lambda: post, chat, effects=["book"])
