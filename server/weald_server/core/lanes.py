"""Threads with a bounded queue. Slow calls have a lane of their own, and cannot starve scoring."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

LaneName = Literal["scoring", "analysis"]


class Lane(ThreadPoolExecutor):
    """An adapter submits a call only if the lane is not `full`."""

    def __init__(self, name: LaneName, threads: int, queue: int) -> None:
        super().__init__(threads, f"weald-{name}")
        self.name, self.queue = name, queue

    @property
    def waiting(self) -> int:
        return self._work_queue.qsize()

    @property
    def full(self) -> bool:
        return self.waiting >= self.queue
