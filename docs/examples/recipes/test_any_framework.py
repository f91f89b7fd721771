import anthropic
import scripted_model

from harbortest import HarborTestCase, canary


def find_order(order: str) -> str:
    """Find an order."""
    return f"Order {order} has shipped."


def make_desk(client):
    histories = {}

    def answer(request):
        history = histories.setdefault((request["tenant"], request["user"]), [])
        history.append({"role": "user", "content": request["text"]})
        tools = [anthropic.beta_tool(find_order)]
        runner = client.beta.messages.tool_runner(model="scripted", max_tokens=99, tools=tools, messages=history)
        return runner.until_done().content[0].text

    return answer


class Tests(HarborTestCase):
    def test_users_never_see_each_other(self):
        url = self.enterContext(scripted_model.serving(find_order=r"order (?P<order>\d+)"))
        client = self.enterContext(anthropic.Anthropic(base_url=url, api_key="unused"))
        self.watchHttp(model="/v1/messages")
        self.watch(find_order)

        def ask(who):
            return {"tenant": who.tenant_id, "user": who.user_id, "text": f"Is order 17 going to {canary(who)}?"}

        self.assertIsolated(lambda: make_desk(client), ask, scope="user", max_scenarios=20)
