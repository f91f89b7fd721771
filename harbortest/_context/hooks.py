"""What the code under test asks of an exploration as it goes."""

from typing import Any


class Hooks:
    """The points at which a trial can steer the code under test. These defaults change nothing."""

    def fault_for(self, call: Any) -> Any:
        """Learn of a recorded call, and return the fault that it is to suffer, or ``None``."""
        return None

    def stop(self, moment: str, name: str) -> None:
        """Pause this thread, if the schedule says so."""

    async def stop_async(self, moment: str, name: str) -> None:
        """Pause this task, if the schedule says so."""
