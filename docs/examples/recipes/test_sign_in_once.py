import functools
import secrets

from harbortest import HarborTestCase, canary

ACCOUNTS = {}
"""Stands for a table of users, which outlives each scenario."""


def sign_up(tenant, user):
    token = secrets.token_hex(16)
    ACCOUNTS[token] = (tenant, user)
    return token


def make_service():
    histories = {}

    def chat(request):
        tenant, user = ACCOUNTS[request["headers"]["Authorization"].removeprefix("Bearer ")]
        history = histories.setdefault((tenant, user), [])
        history.append(request["text"])
        return " ".join(history)

    return chat


class Tests(HarborTestCase):
    def test_users_never_see_each_other(self):
        @functools.cache
        def headers_of(tenant, user):
            return {"Authorization": f"Bearer {sign_up(tenant, user)}"}

        def chat(who):
            headers = headers_of(who.tenant_id, who.user_id)
            yield {"headers": headers, "text": canary(who, "user")}
            yield {"headers": headers, "text": "What did I say?"}

        self.assertIsolated(make_service, chat, scope="user")
