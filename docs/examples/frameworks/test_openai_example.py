import time

import openai
import scripted_model

from harbortest import HarborTestCase, called


class Support:
    def __init__(self, client):
        self.client = client

    def answer(self, question):
        messages = [{"role": "user", "content": question}]
        for delay in (1, 10, 60):
            try:
                return self.client.chat.completions.create(model="small", messages=messages).choices[0].message.content
            except openai.APIConnectionError:
                time.sleep(delay)
        return "Please try again later."


class SupportTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        url = self.enterContext(scripted_model.serving())
        self.client = self.enterContext(openai.OpenAI(base_url=f"{url}/v1", api_key="unused"))
        self.watch(self.client)

    def test_retries_a_model_that_times_out(self):
        self.simulateFailure("model", "timeout", 2)
        result = self.runOnce(Support(self.client).answer, "Hello", virtual_time=True)
        self.assertSequence(result, ["model.failed", "model.failed", called("model", model="small")])
        self.assertEqual(result.output, "Hello")

    def test_tenants_never_see_each_other(self):
        self.assertIsolated(lambda: Support(self.client).answer, scope="tenant")
