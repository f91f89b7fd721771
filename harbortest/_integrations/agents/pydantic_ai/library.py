"""The names that this package's modules share."""

from ...._libraries import Library

PYDANTIC_AI = Library("pydantic-ai-slim", "pydantic_ai")
MODEL = "pydantic_ai.Model"
