import scripted_model
from draft import create_draft
from fastapi.testclient import TestClient
from httpx import AsyncClient

from harbortest import HarborTestCase


def sign_in(who):
    return {"x-tenant": who.tenant_id, "x-user": who.user_id}


class RouteTests(HarborTestCase):
    def test_no_route_crosses_users(self):
        with scripted_model.serving() as url:
            app = create_draft(AsyncClient(base_url=url, trust_env=False), database=":memory:")
            with TestClient(app) as client:
                self.assertRoutesIsolated(client.request, sign_in)
