"""Tests with the real frameworks. Each module is skipped where its library is missing."""

import importlib.util
import os
import unittest

# Before any framework is imported, turn off all that calls home.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    LANGSMITH_TRACING="false",
    FASTMCP_CHECK_FOR_UPDATES="off",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    AWS_EC2_METADATA_DISABLED="true",
)


def require(*modules):
    """Skip the calling test module unless these can be imported. Under tox, a missing one is an error."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            missing = ImportError if os.environ.get("HARBORTEST_REQUIRE_FRAMEWORKS") else unittest.SkipTest
            raise missing(f"{module} is not installed")
