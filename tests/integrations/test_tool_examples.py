"""The manual's examples of assertToolsIsolated pass, and unchanged they catch each owner check that is removed."""

import importlib
import sys
import unittest
from unittest import mock

from tests.integrations import require
from tests.integrations.processes import ROOT
from tests.support import run_case


class ExampleChecks:
    """Mix into a TestCase, and name the ``example`` and the ``library`` that it needs."""

    def setUp(self):
        require(self.library)
        with mock.patch.object(sys, "path", [*sys.path, str(ROOT / "docs/examples/tools")]):
            self.notebook = importlib.import_module("notebook")
            self.case = importlib.import_module(self.example).ToolTests
        self.notes = self.notebook.notes
        self.addCleanup(self.notes.clear)

    def assertCaught(self, tool, **unchecked):
        with mock.patch.multiple(self.notebook, **unchecked):
            result = run_case(self.case)
        self.assertEqual(result.errors, [])
        [(_, message)] = result.failures
        self.assertRegex(message, f"(?s){tool}.*replay=")

    def test_the_correct_tools_pass(self):
        result = run_case(self.case)
        self.assertEqual((result.testsRun, result.errors + result.failures), (1, []))

    def test_reading_anyones_note_is_caught(self):
        self.assertCaught("get_note", find=lambda user, note_id: self.notes[note_id])

    def test_searching_everyones_notes_is_caught(self):
        self.assertCaught(
            "search_notes", search=lambda user, query: [each for each in self.notes.values() if query in each["text"]]
        )

    def test_deleting_anyones_note_is_caught(self):
        def delete(user, note_id):
            del self.notes[note_id]
            return "Deleted."

        self.assertCaught("delete_note", delete=delete)


class McpTests(ExampleChecks, unittest.TestCase):
    example = "test_mcp_tools"
    library = "mcp"


class LangChainTests(ExampleChecks, unittest.TestCase):
    example = "test_langchain_tools"
    library = "langchain_core"


class PydanticAiTests(ExampleChecks, unittest.TestCase):
    example = "test_pydantic_ai_tools"
    library = "pydantic_ai"


class OpenAiAgentsTests(ExampleChecks, unittest.TestCase):
    example = "test_openai_agents_tools"
    library = "agents"
