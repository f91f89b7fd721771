"""Events: how they are recorded, carried, redacted, matched and shown."""
