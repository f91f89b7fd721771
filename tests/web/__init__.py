"""Tests of web services, through the clients that their own tests use."""
