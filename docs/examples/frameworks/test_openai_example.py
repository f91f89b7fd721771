import json
import time

import httpx2  # Before version 3, the SDK uses httpx.
import openai

from harbortest import HarborTestCase, called


def echo(request):
    """Stand in for the model's server."""
    message = {"role": "assistant", "content": json.loads(request.content)["messages"][-1]["content"]}
    return httpx2.Response(200, json={"choices": [{"message": message}]})


client = openai.OpenAI(api_key="unused", http_client=httpx2.Client(transport=httpx2.MockTransport(echo)))


def answer(question):
    for delay in (1, 10, 60):
        try:
            reply = client.chat.completions.create(model="small", messages=[{"role": "user", "content": question}])
            return reply.choices[0].message.content
        except openai.APIConnectionError:
            time.sleep(delay)
    return "Please try again later."


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.watch(client)

    def test_retries_a_model_that_times_out(self):
        self.simulateFailure("model", "timeout", 2)
        result = self.runOnce(answer, "Hello", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", called("model", model="small")])
        self.assertEqual(result.output, "Hello")

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: answer, scope="tenant")
