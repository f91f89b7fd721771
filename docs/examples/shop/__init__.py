"""A small support agent for many tenants. Like production code, it never imports harbortest."""
