"""Names the threads that pile up during a check, as those of a client that is built for each request do."""

import threading
from collections import Counter, defaultdict
from concurrent.futures import thread as pools

from ..._context.spawning import KitThread
from ..._waiting import outsiders
from ..account.account import Account

_FEWEST_IN_A_PILE = 5  # More than a service starts once and keeps.
_FEWEST_GROWTHS = 3  # Trials. Workers that are started once, however many, may still answer a run.


class ThreadPiles:
    """Compares the process's threads with those that it had when the check began."""

    def __init__(self) -> None:
        self._before = set(threading.enumerate())
        self._sizes: Counter[str] = Counter()
        self._growths: Counter[str] = Counter()

    def after_trial(self) -> None:
        """Stop waiting for the threads of a pile that keeps growing. Old runs left them, so they answer no new one."""
        for name, threads in self.piles().items():
            if len(threads) > self._sizes[name]:
                self._sizes[name] = len(threads)
                self._growths[name] += 1
            if self._growths[name] >= _FEWEST_GROWTHS:
                for thread in threads:
                    outsiders.disregard(thread)

    def piles(self) -> dict[str, list[threading.Thread]]:
        """Return the new threads that are still alive, by what they run, where many run the same."""
        groups = defaultdict(list)
        for thread in set(threading.enumerate()) - self._before:
            target = getattr(thread, "_target", None)
            if isinstance(thread, KitThread) or target is pools._worker:
                continue  # These wait for work, and cost nothing meanwhile.
            function = target or type(thread)
            name = getattr(function, "__qualname__", type(function).__qualname__)
            groups[f"{getattr(function, '__module__', '')}.{name}"].append(thread)
        return {name: threads for name, threads in sorted(groups.items()) if len(threads) >= _FEWEST_IN_A_PILE}

    def report(self, account: Account) -> None:
        """Name each pile in the account."""
        for name, threads in self.piles().items():
            account.note(
                f"{len(threads)} threads that run {name} have piled up, which slows the check. If each request starts "
                "one, so will production. Otherwise stop it when the agent is torn down."
            )
