"""``assertIsolated``: families make scenarios, and rules judge what happened in them."""
