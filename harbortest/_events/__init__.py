"""Events: how they are recorded, delivered, matched and shown."""
