"""Admission by size, so that many large calls at once take turns instead of exhausting memory."""

import asyncio
import ctypes
import platform
import threading

FREE_BYTES = 256 * 1024
"""Up to this size nothing is counted, so small calls never wait behind large ones."""

_M_ARENA_MAX = -8


class Budget:
    """Counts payload bytes. Real use is a few times that, as a payload is decoded and encoded."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self.lock = threading.Lock()


class Claim:
    """One request's share of a budget."""

    __slots__ = ("_budget", "_held")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._held = 0

    def try_hold(self, size: int) -> bool:
        if size <= FREE_BYTES or size <= self._held:
            return True
        budget = self._budget
        with budget.lock:
            others = budget.used - self._held
            # A claim larger than the whole budget is served too, alone.
            if others and others + size > budget.capacity:
                return False
            budget.used, self._held = others + size, size
            return True

    async def hold(self, size: int) -> None:
        while not self.try_hold(size):
            await asyncio.sleep(0.01)

    def release(self) -> None:
        if self._held:
            with self._budget.lock:
                self._budget.used -= self._held
                self._held = 0


def share_one_heap() -> None:
    """glibc gives each thread a heap, which keeps what was freed in it. Together those would dwarf any budget."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
