"""Covariates and slice variables: numbers or levels, buckets, and rare levels merged."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from brandlift_tasks.errors import InputError
from brandlift_tasks.lift.audience import Audience
from brandlift_tasks.lift.cells import Variable
from brandlift_tasks.lift.columns import Column, listed
from brandlift_tasks.lift.grouping import narrow
from brandlift_tasks.lift.spec import Stage, fold
from brandlift_tasks.limits import MAX_LEVELS

OTHER, MISSING = "other", "missing"
# Up to this many values, a number is sliced by value and not by quartile.
_FEW_VALUES = 6
# Up to this many, "1", "2", ..., "10+" is a list of levels and not numbers with a stray.
_FEW_LEVELS = 12


def read_variable(audience: Audience, name: str) -> Variable:
    """A variable with a code for each row in its scope, in an order that only the values decide."""
    spec = audience.spec
    terms = [term for term in spec.terms if fold(term.column) == fold(name)]
    scope = terms[0].scope if terms else Stage.AUDIENCE
    column = audience.column(name, audience.rows(scope))
    declared_scope, scope = scope, _known_for(audience, column, scope)
    if scope < declared_scope:
        column = audience.column(name, audience.rows(scope))
    among = audience.locate(audience.respondents, scope)
    respondents = column.tally(among, audience.respondent_counts)
    edges = (spec.buckets or {}).get(fold(name))
    transforms = [term.transform for term in terms]

    declared = fold(name) in map(fold, spec.categorical)
    if declared or not (any(transforms) or edges or _holds_numbers(column)):
        variable = _categorical(name, scope, column, respondents, spec.min_level_respondents)
        variable.indicators = bool(terms)
        reading = f"categorical ({listed(variable.labels) or 'no values yet'})"
        if variable.labels[-1:] == [OTHER]:
            reading += f", with levels under {spec.min_level_respondents} respondents as {OTHER!r}"
    else:
        variable = _numeric(name, scope, column, respondents, edges)
        _check_domain(column, transforms)
        variable.transforms = transforms
        variable.indicators = any(
            fold(request.column) == fold(name) and request.method != "residual"
            for request in spec.slice_requests
        )
        reading = "a number" + "".join(f", as {how}" for how in transforms if how)
    if scope < declared_scope:
        reading += f", known only for {('respondents', 'the solicited')[scope]}"
    audience.messages.notes.append(f"{'Covariate' if terms else 'Slice'} {name!r}: {reading}.")
    return variable


def _known_for(audience: Audience, column: Column, scope: Stage) -> Stage:
    """The narrowest population outside which a variable has no value.

    A survey's own question on age, say, must not be used to predict for those who gave no age.
    """
    if (unknown := column.unknown()) is None:
        return scope
    known = len(unknown) - np.count_nonzero(unknown)
    for narrower in list(Stage)[:scope]:
        inside = unknown[audience.locate(np.asarray(audience.rows(narrower)), scope)]
        if len(inside) < len(unknown) and len(inside) - np.count_nonzero(inside) == known:
            return narrower
    return scope


def _holds_numbers(column: Column) -> bool:
    """True too of numbers with a few strays, or with units, which are then refused."""
    numbers, stray = column.parsed
    if not np.isnan(numbers[stray]).any():
        return not np.isnan(numbers).all()
    if len(column) <= _FEW_LEVELS:
        return False
    dressed = pc.match_substring_regex(column.text, r"^[-+$€£ ]*\d[\d.,' ]*[%$€£]?$")
    return (~stray | dressed.to_numpy(zero_copy_only=False)).mean() >= 0.8


def _check_domain(column: Column, transforms: list[str]) -> None:
    lowest = np.fmin.reduce(column.parsed[0], initial=np.inf)
    for how, floor in (("log", 0), ("log1p", -1)):
        if how in transforms and lowest <= floor:
            raise InputError(
                f"{how}({column.name}) needs values above {floor}, but the lowest is {lowest:g}. "
                "Correct or empty such values, or use another transform."
            )


def _categorical(
    name: str, scope: Stage, column: Column, respondents: np.ndarray, least: int
) -> Variable:
    if len(column) > MAX_LEVELS:
        raise InputError(
            f"{name!r} has {len(column):,} levels, and the limit is {MAX_LEVELS:,}. "
            "An identifier is no covariate: leave it out, or group its values."
        )
    keys = [key or MISSING for key in column.keys] + [MISSING]
    spellings = [text or MISSING for text in column.text.to_pylist()] + [MISSING]
    label = dict(sorted(zip(keys, spellings, strict=True), reverse=True))
    totals = dict.fromkeys(keys, 0.0)
    for key, count in zip(keys, respondents, strict=True):
        totals[key] += count
    kept = sorted((k for k, n in totals.items() if n >= least and k != OTHER), key=_natural_order)
    # Two more codes share the level "other": rare values, and those that no respondent has.
    rare, unseen = len(kept), len(kept) + 1
    code = {key: rare if n else unseen for key, n in totals.items()}
    code |= {key: position for position, key in enumerate(kept)}
    table = np.array([code[key] for key in keys], narrow(unseen))
    codes = column.spread(table[:-1], table[-1])
    labels = [label[key] for key in kept] + [OTHER] * int(codes.max(initial=-1) >= rare)
    size = len(kept) + 2 * (len(labels) > len(kept))
    every = np.arange(size, dtype=codes.dtype)
    return Variable(name, scope, codes, labels, np.minimum(every, rare), None, every == unseen)


def _natural_order(key: str) -> tuple[bool, int, str]:
    """Sorts "2" before "10", and the missing level last."""
    return key == MISSING, len(key) if key.isdecimal() else MAX_LEVELS, key


def _numeric(
    name: str, scope: Stage, column: Column, respondents: np.ndarray, edges: Sequence[float] | None
) -> Variable:
    fix = "Correct or empty them, or declare the column categorical."
    # NaN sorts last, so the last code is the missing value's. Asking for the index gets a merge
    # sort, which takes no time over values that are in order already.
    values = np.append(column.numbers("column", fix), np.nan)
    numbers, _, table = np.unique(values, return_index=True, return_inverse=True)
    respondents = np.bincount(table, respondents)
    table = table.astype(narrow(len(numbers)))
    codes = column.spread(table[:-1], table[-1])
    known, answered = numbers[:-1], np.flatnonzero(respondents[:-1])
    cuts = np.array(edges) if edges else _default_edges(known, respondents[:-1])
    labels = _bucket_labels(cuts, known)
    below = len(labels) - len(cuts)
    levels = np.append(np.searchsorted(cuts, known, side="right") - 1 + below, len(labels))
    uncovered = np.ones(len(numbers), bool)
    if len(answered):
        uncovered[answered[0] : answered[-1] + 1] = False
    uncovered[-1] = respondents[-1] == 0
    size = len(numbers)
    if codes.max(initial=-1) == size - 1:
        labels.append(MISSING)
    else:
        size -= 1
    levels = levels.astype(narrow(len(labels)))
    return Variable(name, scope, codes, labels, levels[:size], numbers[:size], uncovered[:size])


def _default_edges(numbers: np.ndarray, respondents: np.ndarray) -> np.ndarray:
    """Lower edges at the respondents' quartiles, to three digits."""
    if len(numbers) <= _FEW_VALUES:
        return numbers
    running = np.cumsum(respondents)
    # Each bucket ends with the value that completes a quarter, so a common lowest value is alone.
    after = np.searchsorted(running, running[-1] * np.array([0.25, 0.5, 0.75])) + 1
    cuts = np.unique(numbers[np.minimum(after, len(numbers) - 1)])
    digits = 2 - int(np.floor(np.log10(cuts[-1] - numbers[0])))
    cuts = np.unique(cuts.round(digits))
    whole = bool((numbers == np.floor(numbers)).all())
    cuts = cuts[cuts > numbers[0]]
    return np.append(numbers[0], cuts) if whole or not len(cuts) else cuts


def _bucket_labels(edges: np.ndarray, numbers: np.ndarray) -> list[str]:
    """As in "1", "2-4", "5+"; "0.5 to <1.5" for fractions; "<1" if anything is that low."""
    if edges is numbers or not len(numbers):
        return [f"{edge:.12g}" for edge in edges]
    whole = (numbers == np.floor(numbers)).all() and (edges == np.floor(edges)).all()
    labels = [f"<{edges[0]:.12g}"] if numbers[0] < edges[0] else []
    for low, high in pairwise(edges):
        if not whole:
            labels.append(f"{low:.12g} to <{high:.12g}")
        else:
            labels.append(f"{low:.12g}" + (f"-{high - 1:.12g}" if high > low + 1 else ""))
    return [*labels, f"{edges[-1]:.12g}+"]
