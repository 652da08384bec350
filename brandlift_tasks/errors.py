"""Faults that the user can fix. Each message names the cause and the fix, and no user id."""

from collections.abc import Iterable
from difflib import get_close_matches

# More different values than this may be user ids, which no message shows.
MOST_LABELS = 50


class BrandliftError(ValueError):
    """Shown without a traceback, and never retried."""


class ConfigError(BrandliftError):
    """A setting, option or study file is wrong."""


class InputError(BrandliftError):
    """The data cannot be read, or cannot answer the question asked of it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = [str(candidate) for candidate in known]
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(names) > 30 else ""
    return f"Known: {', '.join(names[:30]) or 'none'}{more}."
