"""A release is refused if it is too old or lacks a name that the kit needs, and never for being new."""

import configparser
import sys
import types
import unittest
from pathlib import Path
from unittest import mock

from harbortest import HarborError, HarborTestCase
from harbortest._libraries import SUPPORTED, is_supported

TARGETS = {
    "langchain-core": ("langchain_core", "langchain_core.Runnable"),
    "mcp": ("mcp.server", "mcp.MCPServer"),
    "openai": ("openai", "openai.OpenAI"),
    "openai-agents": ("agents.run_context", "agents.Agent"),
    "pydantic-ai-slim": ("pydantic_ai", "pydantic_ai.AbstractAgent"),
}


def read(name, section):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(Path(__file__).parents[2] / name, encoding="utf-8")
    return parser[section]


class RangeTests(unittest.TestCase):
    def test_the_extras_allow_just_what_can_be_watched(self):
        declared = " ".join(read("setup.cfg", "options.extras_require").values()).split()
        for library, oldest in SUPPORTED.items():
            self.assertIn(f"{library}>={oldest}", declared)
        self.assertEqual([each for each in declared if "<" in each], [])

    def test_the_oldest_of_each_range_is_tested(self):
        pinned = " ".join(read("tox.ini", f"testenv:oldest{name}")["deps"] for name in ("", "-frameworks", "-agents"))
        for library in SUPPORTED.keys() - {"django", "fastmcp"}:  # The oldest environments have neither.
            self.assertIn(f"{library}=={SUPPORTED[library]}", pinned.replace("[openai]", "").split())

    def test_versions_compare_as_numbers(self):
        for version, want in {"1.9.4": False, "1.10.0": True, "2.100": True, "30.0.0rc1": True}.items():
            self.assertIs(is_supported("mcp", version), want, version)


class RefusalTests(HarborTestCase):
    def test_a_release_that_is_too_old_is_refused_before_anything_of_it_is_touched(self):
        for library, (module, path) in TARGETS.items():
            package, name = path.split(".")
            target = type(name, (), {"__module__": package})()
            if module not in sys.modules:
                sys.modules[module] = types.ModuleType(module)
                self.addCleanup(sys.modules.pop, module)
            with self.subTest(library), mock.patch("importlib.metadata.version", return_value="0.0.1"):
                self.assertRaisesRegex(HarborError, f"{library} 0.0.1.*watchHttp", self.watch, target)
