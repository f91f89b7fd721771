# ruff: noqa: E402
"""LangChain with a provider's model, and every route by which one can be reached."""

from harbortest import HarborTestCase, canary
from tests.http.server import Server
from tests.integrations import require
from tests.integrations.providers import HttpModelChecks, Ways, complete_chat
from tests.support import ANN, BOB, failure_of

require("httpx", "langchain", "langchain_openai", "langgraph")

import httpx
import pydantic
from langchain.chat_models import init_chat_model
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph


@tool
def search(query: str) -> str:
    """Search."""
    return query


class HttpModelTests(HttpModelChecks, HarborTestCase):
    def build(self, client_options):
        model = ChatOpenAI(model="m", **client_options)

        async def stream_async(text):
            return [each async for each in model.astream(text)]

        return Ways([model], [model.invoke, model.ainvoke], [lambda text: list(model.stream(text)), stream_async])


class RouteTests(HarborTestCase):
    def setUp(self):
        super().setUp()
        self.server = Server(self, complete_chat)
        self.options = {"api_key": "unused", "base_url": f"{self.server.url}/v1", "max_retries": 0}

    def model(self, **options):
        return ChatOpenAI(**{"model": "m", **self.options, **options})

    def check(self, target, call):
        """Check that the one request that ``call`` makes is one model call, which can fail."""
        self.watch(target)
        result = self.runOnce(call, "Hi")
        [event] = result.log.select("model.invoked")
        self.assertEqual((event.payload["args"]["messages"][0]["content"], len(self.server.received)), ("Hi", 1))
        self.simulateFailure("model", "5xx")
        self.assertEqual(self.runOnce(call, "Hi", check=False).error.status_code, 503)

    def test_a_stream(self):
        model = self.model()
        self.check(model, lambda text: list(model.stream(text)))

    def test_a_field_that_the_config_chooses(self):
        model = self.model().configurable_fields(model_name=ConfigurableField("name"))
        self.check(model, lambda text: model.with_config(tags=["a"]).invoke(text, {"configurable": {"name": "big"}}))

    def test_the_same_when_only_the_default_is_watched(self):
        model = (default := self.model()).configurable_fields(temperature=ConfigurableField("heat"))
        self.check(default, lambda text: model.invoke(text, {"configurable": {"heat": 0.5}}))

    def test_an_alternative_that_the_config_chooses(self):
        model = self.model().configurable_alternatives(ConfigurableField("which"), big=lambda: self.model(model="big"))
        self.check(model, lambda text: model.invoke(text, {"configurable": {"which": "big"}}))

    def test_a_provider_that_the_config_chooses(self):
        model = init_chat_model(**self.options)
        self.check(model, lambda text: model.bind_tools([search]).invoke(text, {"configurable": {"model": "openai:m"}}))

    def test_a_model_that_a_chain_makes(self):
        chain = search | RunnableLambda(lambda text: ChatOpenAI(model="m", **self.options).invoke(text))
        self.check(chain, chain.invoke)

    def test_a_model_that_a_node_of_an_uncompiled_graph_makes(self):
        def node(state):
            return {"messages": self.model().invoke(search.invoke(state["messages"][0].content))}

        builder = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
        self.check(builder, lambda text: builder.compile().invoke({"messages": [text]}))

    def test_what_a_model_sends_beside_its_prompt_is_checked_for_leaks(self):
        secret = canary(BOB)
        for name, model in {
            "extra_body": self.model(extra_body={"store": secret}),
            "model_kwargs": self.model(model_kwargs={"user": secret}),
            "headers": self.model(default_headers={"x-tenant": secret}),
            "key": self.model(api_key=secret),
            "schema": self.model().bind(response_format=pydantic.create_model("Answer", __doc__=secret)),
            "tools": self.model().bind_tools([search.model_copy(update={"description": secret})]),
        }.items():
            with self.subTest(name), self.makeHarness() as harness:
                harness.watch(model)
                harness.run_once(model.invoke, "Hi", identity=ANN, check=name != "schema")  # The reply doesn't fit it.
                self.assertIn("model.invoked", failure_of(harness.assert_no_leaks))

    def test_a_scripted_model_is_not_run_and_its_script_is_not_sent(self):
        self.watch(model := FakeListChatModel(responses=["first", canary(BOB)]))
        self.simulateFailure("model", "timeout")
        self.assertIsNotNone(self.runOnce(model.invoke, "Hi", check=False).error)
        self.assertEqual(self.runOnce(model.invoke, "Hi", identity=ANN).output.content, "first")
        self.assertNoLeaks()

    def test_a_subclass_of_a_providers_model_gets_the_providers_error(self):
        class Own(ChatOpenAI):
            pass

        model = Own(model="m", **self.options)
        self.check(model, model.invoke)

    def test_a_model_of_ones_own_is_not_run_and_raises_the_error_that_is_named(self):
        url = self.server.url

        class Own(FakeListChatModel):
            def _call(self, messages, stop=None, run_manager=None, **kwargs):
                return httpx.post(url, json={}, trust_env=False).text

        self.watch(model := Own(responses=[]), errors={"timeout": httpx.ReadTimeout})
        self.simulateFailure("model", "timeout")
        self.assertIsInstance(self.runOnce(model.invoke, "Hi", check=False).error, httpx.ReadTimeout)
        self.assertEqual(self.server.received, [])
