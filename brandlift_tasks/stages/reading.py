"""What both filter stages share: a run's inventory, and recovery from a damaged stored file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import duckdb

from brandlift_tasks.errors import InputError
from brandlift_tasks.stages.sync import mark_damaged
from brandlift_tasks.store.catalog import Manifest
from brandlift_tasks.store.files import Store
from brandlift_tasks.store.inventory import Inventory, Share


def inventory_of(store: Store, attempt: str) -> Inventory:
    return Inventory(store, Manifest.load(store, attempt).files)


@contextmanager
def reading(store: Store, shares: Mapping[str, Share]) -> Iterator[None]:
    """If a query fails because a stored file is damaged, arrange for it to be parsed again."""
    try:
        yield
    except duckdb.Error:
        damaged = mark_damaged(store, (file for share in shares.values() for file in share.files))
        if not damaged:
            raise
        raise InputError(
            f"The stored copy of {damaged[0].name} is damaged. Run the day again to replace it."
        ) from None
