"""What the actors of a soak share. Each is a thread with a random sequence of its own."""

import collections
import random
import threading
import time
import traceback


class Chaos:
    def __init__(self, seed: int, seconds: float):
        self.seed = seed
        self.failures: list[str] = []
        self.counts: collections.Counter[str] = collections.Counter()
        self._start = time.monotonic()
        self._end = self._start + seconds
        self._failed = threading.Event()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []

    @property
    def running(self) -> bool:
        return time.monotonic() < self._end and not self._failed.is_set()

    def sleep(self, seconds: float) -> None:
        self._failed.wait(min(seconds, self._end - time.monotonic()))

    def count(self, what: str, number: int = 1) -> None:
        with self._lock:
            self.counts[what] += number

    def start(self, name: str, act) -> None:
        """Calls `act(random)` on a thread. An exception ends the soak."""

        def run():
            try:
                act(random.Random(f"{self.seed} {name}"))
            except Exception:
                at = time.monotonic() - self._start
                self.failures.append(f"{name}, at {at:.0f} s: {traceback.format_exc()}")
                self._failed.set()

        self._threads.append(threading.Thread(target=run, name=name, daemon=True))
        self._threads[-1].start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()


def shuffled_for_ever(rng: random.Random, items: list):
    """Each item comes once in a round, so that even a short run has them all."""
    while True:
        yield from rng.sample(items, len(items))
