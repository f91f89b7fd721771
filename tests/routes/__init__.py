"""Tests of the walk over every route and every tool."""
