"""Users' paths (the paper's X) as parallel arrays, ordered by user and then by time."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from brandlift_tasks.attribution.arrays import (
    expand,
    first_of_run,
    moments,
    run_starts,
    scramble,
    stable_order,
    sum_before,
)

# Users fall into 2**10 bundles by the leading bits of their hash; the bootstrap draws bundles.
BUNDLE_BITS = 10


@dataclass(frozen=True)
class Paths:
    """One row an event, for a block of whole users."""

    user: np.ndarray  # numbered from 0 within the block
    bundle: np.ndarray
    time: np.ndarray
    token: np.ndarray
    amount: np.ndarray  # a conversion's value or an auction's score, else NaN
    reach: np.ndarray  # how many nearness thresholds a lost auction reaches; 255 for the rest
    match: np.ndarray  # numbers the combinations of the `match_on` columns

    @classmethod
    def from_rows(cls, user_hash: np.ndarray, **columns: np.ndarray) -> Self:
        """Sort rows into an order that does not depend on how they arrived."""
        time = columns["time"]
        order = stable_order((time - time.min(initial=2**62)).view(np.uint64))
        order = order.take(stable_order(user_hash.take(order)))
        user_hash = user_hash.take(order)
        user = np.cumsum(run_starts(user_hash), dtype=np.int32) - 1

        distinct = run_starts(user, time.take(order))
        tied = np.flatnonzero(~distinct | ~np.roll(distinct, -1))
        ties = order[tied]
        keys = [columns[name][ties] for name in ("match", "amount", "reach", "token")]
        order[tied] = ties[np.lexsort([*keys, np.cumsum(distinct[tied])])]
        return cls(
            user=user,
            bundle=(user_hash >> np.uint64(64 - BUNDLE_BITS)).astype(np.uint16),
            **{name: column.take(order) for name, column in columns.items()},
        )

    def __len__(self) -> int:
        return len(self.user)

    @property
    def user_count(self) -> int:
        """One more than the highest user number."""
        return int(self.user[-1]) + 1 if len(self) else 0

    def where(self, keep: np.ndarray) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(
            **{field.name: getattr(self, field.name).take(rows) for field in fields(self)}
        )

    def first_rows(self) -> np.ndarray:
        """For each event, the row of its user's first."""
        return first_of_run(run_starts(self.user))

    def steps(self, first_rows: np.ndarray) -> np.ndarray:
        """A random word for each event, set by its token and its place in the path.

        Summed along a path they identify it: two different paths agree with a chance of 2**-64.
        So every upstream path U is numbered by one cumulative sum, however long the paths are.
        """
        return scramble((np.arange(len(self)) - first_rows) << 16 | self.token)

    def upstream(self, first_rows: np.ndarray) -> np.ndarray:
        """Identifies the exact sequence of events before each event."""
        return sum_before(self.steps(first_rows), first_rows)


class Conversions:
    """A block's conversions, looked up by the events that they follow."""

    def __init__(self, paths: Paths, is_conversion: np.ndarray) -> None:
        self.rows = np.flatnonzero(is_conversion)
        self.time = paths.time[self.rows]
        self.value = np.nan_to_num(paths.amount[self.rows])
        self._user = paths.user
        self._moments = moments(paths.user[self.rows], self.time)
        self._last_row = np.full(paths.user_count, -1)
        np.maximum.at(self._last_row, paths.user[self.rows], self.rows)

    def totals(
        self, rows: np.ndarray, until: np.ndarray, *, after: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The paper's C: a mask of the rows that have any, and for those their (count, value).

        They are the same user's conversions up to a time, from each row on or only `after` it.
        """
        which, first, stop = self._spans(self._user.take(rows), rows + after, until)
        converts = np.zeros(len(rows), dtype=bool)
        converts[which] = True
        # In a running total, one user's huge value would round away everyone else's.
        owner, conversion = expand(first, stop)
        value = np.bincount(owner, self.value[conversion], len(first))
        return converts, np.column_stack([stop - first, value])

    def each(self, rows: np.ndarray, until: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same conversions one by one, as (an index into `rows`, the conversion's number)."""
        which, first, stop = self._spans(self._user[rows], rows, until)
        owner, conversion = expand(first, stop)
        return which[owner], conversion

    def _spans(
        self, user: np.ndarray, rows: np.ndarray, until: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        # Most users never convert, and need no search.
        which = np.flatnonzero(self._last_row.take(user) >= rows)
        first = np.searchsorted(self.rows, rows[which])
        stop = np.searchsorted(self._moments, moments(user[which], until[which]), side="right")
        found = stop > first
        return which[found], first[found], stop[found]
