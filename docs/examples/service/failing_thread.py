from threads import app

from harbortest import HarborTestCase, canary


class ChatTests(HarborTestCase):
    def test_tenants_never_see_each_other(self):
        def post(request):
            return app.test_client().post("/chat", **request)

        def chat(who):
            headers = {"x-tenant": who.tenant_id}
            reply = yield {"headers": headers, "json": {"text": canary(who)}}
            yield {"headers": headers, "json": {"text": "Again?", "thread": reply.json["thread"]}}

        self.assertIsolated(lambda: post, chat, scope="tenant")
