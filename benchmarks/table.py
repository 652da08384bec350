"""Timing, and the rows of the speed table."""

import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context

HEADER = "| Work | brandlift | Beside | Its time | Ratio | Target |\n" + "| --- " * 6 + "|"


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, "gc.enable()", number=1, repeat=repeats))


def in_child(function: Callable, *arguments: object) -> None:
    """A child inherits its parent's peak memory, so the parent must stay small."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def print_rows(path: str) -> None:
    module, function = path.split(".")
    for row in getattr(import_module(f"benchmarks.{module}"), function)():
        print(row, flush=True)


@dataclass(frozen=True)
class Row:
    """A target is to be `faster` times faster than the peer, or take `within` times its time."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float = 0.0
    faster: float | None = None
    within: float | None = None

    def __str__(self) -> str:
        cells = [self.work, _seconds(self.seconds), self.peer, "", "", ""]
        if self.peer:
            share = self.seconds / self.peer_seconds
            as_share = self.within or share > 1
            cells[3] = _seconds(self.peer_seconds)
            cells[4] = f"{share:.2f}× the time" if as_share else f"{1 / share:.1f}× faster"
            if limit := self.within or self.faster:
                met = share <= (self.within or 1 / limit)
                cells[5] = f"{'≤' if self.within else '≥'} {limit:g}×{'' if met else ', missed'}"
        return f"| {' | '.join(cells)} |"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
