"""The names that this package's modules share."""

from ...._libraries import Library

CORE = Library("langchain-core", "langchain_core")
LANGGRAPH = Library("langgraph", "langgraph")

TOOL = "langchain_core.BaseTool"
MODEL = "langchain_core.BaseLanguageModel"
GRAPH = "langgraph.Pregel"
GRAPH_BUILDER = "langgraph.StateGraph"
CONFIGURABLE = ("langchain_core.DynamicRunnable", "langchain._ConfigurableModel")
"""The runnables that choose what to run from a call's config."""
