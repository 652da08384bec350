"""From one row a user to counted cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from brandlift_tasks.errors import InputError
from brandlift_tasks.lift.audience import Audience, Messages
from brandlift_tasks.lift.balance import check_balance
from brandlift_tasks.lift.cells import CONTROL, GROUPS, Cells, Slicing, Variable
from brandlift_tasks.lift.grouping import Codes, group, look_up
from brandlift_tasks.lift.spec import LiftSpec, SliceRequest, Stage, fold
from brandlift_tasks.lift.threads import one_thread
from brandlift_tasks.lift.variables import read_variable
from brandlift_tasks.limits import MAX_DESIGN_COLUMNS

# A variable is the treatment arm's alone if chance would have given this many controls its values.
_EXPECTED_CONTROLS = 15


@one_thread
def group_users(frame: pd.DataFrame, spec: LiftSpec) -> Cells:
    """Read, check and group a frame, and compare its arms. Row order leaves no trace."""
    messages = Messages()
    audience = Audience(frame, spec, messages)
    variables = {fold(name): read_variable(audience, name) for name in spec.variables}
    guarded = {fold(name) for name in spec.only_if_balanced}
    descriptive = {key for key, v in variables.items() if _treatment_only(audience, v)}
    for key in sorted(descriptive - guarded):
        if variables[key].modelled:
            raise InputError(
                f"The covariate {variables[key].name!r} varies only in the treatment arm, so it "
                "would absorb the ad's effect. Use it as a slice and not as a covariate."
            )
    shared = {key: v for key, v in variables.items() if v.modelled or key in guarded}
    # Cells are sorted by the variables with most columns first, which `Design.block` relies on.
    shared = dict(sorted(shared.items(), key=lambda v: -len(v[1].labels) * (v[1].numbers is None)))
    slice_only = [v for key, v in variables.items() if key not in shared]
    pool = _Pool(audience, list(shared.values()), slice_only)
    pooled = {key: pool.variable(variable) for key, variable in shared.items()}
    compared = [v for v in slice_only if fold(v.name) not in descriptive]

    slicings = []
    for request in spec.slice_requests:
        key = fold(request.column)
        if key in descriptive:
            request = request._replace(method="descriptive")
        slicings.append(pool.slicing(request, variables[key], pooled.get(key)))
    if (levels := sum(len(slicing.labels) for slicing in slicings)) > MAX_DESIGN_COLUMNS:
        raise InputError(
            f"The slices have {levels:,} levels, and the limit is {MAX_DESIGN_COLUMNS:,}. "
            "Ask for fewer, or group their values."
        )
    cells = Cells(
        spec=spec,
        bounds=pool.bounds,
        users=pool.users,
        weight=pool.weight,
        weight_squares=pool.weight_squares,
        outcome=audience.outcome[pool.positions[Stage.RESPONDENT]],
        cluster=None if audience.cluster is None else audience.cluster.codes[pool.rows],
        stratum=None if audience.stratum is None else audience.stratum.codes[pool.rows],
        variables=[*pooled.values(), *map(pool.among_respondents, compared)],
        slicings=slicings,
        notes=messages.notes,
        warnings=messages.warnings,
    )
    check_balance(cells)
    return cells


class _Pool:
    """The cell of each row. Variables that are only sliced split respondents' cells alone."""

    def __init__(self, audience: Audience, shared: list[Variable], sliced: list[Variable]) -> None:
        self.audience = audience
        self.cell, rows, stage = self._number_cells(shared, sliced)
        users = np.bincount(self.cell, audience.count, len(rows)).astype(float)
        # Profiles whose users were all solicited leave an empty cell behind.
        occupied = users > 0
        self.renumber = np.cumsum(occupied) - 1
        self.rows, self.users = rows[occupied], users[occupied]
        segments = stage[occupied] * len(GROUPS) + audience.group[self.rows]
        self.bounds = np.searchsorted(segments, np.arange(len(Stage) * len(GROUPS) + 1))
        # Where a row of each cell lies among the rows of each population.
        self.positions = [audience.locate(self.rows[: self.size(scope)], scope) for scope in Stage]
        self.weight = self.weight_squares = self.users
        if (each := audience.weight) is not None:
            total = each if audience.count is None else each * audience.count
            scale = self.users.sum() / total.sum()
            self.row_weight = total * scale
            self.weight = np.bincount(self.cell, self.row_weight, len(rows))[occupied]
            squares = self.row_weight * each * scale
            self.weight_squares = np.bincount(self.cell, squares, len(rows))[occupied]

    def _number_cells(
        self, shared: list[Variable], sliced: list[Variable]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cell, and a row and the stage of each cell.

        The whole audience is grouped once, by what is known for everyone. Only the solicited,
        and then the respondents, are split further.
        """
        audience = self.audience
        solicited, respondents = audience.solicited, audience.respondents
        known = [[_codes(v) for v in shared if v.scope == scope] for scope in Stage]
        design = [codes for codes in (audience.stratum, audience.cluster) if codes is not None]
        cell, rows = group([Codes(audience.group, len(GROUPS)), *known[Stage.AUDIENCE], *design])

        asked, asked_rows = group([Codes(cell[solicited], len(rows)), *known[Stage.SOLICITED]])
        answers, answer = np.unique(audience.outcome, return_inverse=True)
        answered, answered_rows = group(
            [
                Codes(asked[audience.locate(respondents, Stage.SOLICITED)], len(asked_rows)),
                *known[Stage.RESPONDENT],
                *(Codes(v.levels[audience.respondent_codes(v)], len(v.labels)) for v in sliced),
                Codes(answer, len(answers)),
            ]
        )
        stages = [respondents[answered_rows], solicited[asked_rows], rows]
        cell += len(answered_rows) + len(asked_rows)
        cell[solicited] = asked + len(answered_rows)
        cell[respondents] = answered
        stage = np.repeat(np.arange(len(Stage), dtype=np.int8), [len(part) for part in stages])
        return cell, np.concatenate(stages), stage

    def size(self, scope: Stage) -> int:
        return int(self.bounds[(scope + 1) * len(GROUPS)])

    def variable(self, variable: Variable) -> Variable:
        return replace(variable, codes=variable.codes[self.positions[variable.scope]])

    def among_respondents(self, variable: Variable) -> Variable:
        """The levels of a variable that is only sliced, for the balance check."""
        codes = self.audience.respondent_codes(variable)[self.positions[Stage.RESPONDENT]]
        return replace(variable, scope=Stage.RESPONDENT, codes=codes, numbers=None)

    def slicing(self, request: SliceRequest, by_row: Variable, by_cell: Variable | None) -> Slicing:
        audience, labels = self.audience, by_row.labels
        scope = Stage.RESPONDENT if request.method == "descriptive" else by_row.scope
        if by_cell is not None:
            size = self.size(scope)
            cell, level = np.arange(size), look_up(by_cell.levels, by_cell.codes[:size])
            users, share = self.users[:size], np.ones(size, np.float32)
        else:
            among = audience.rows(by_row.scope)
            row_cell, row_level = self.cell[among], look_up(by_row.levels, by_row.codes)
            pair, rows = group([Codes(row_cell, len(self.renumber)), Codes(row_level, len(labels))])
            cell, level = self.renumber[row_cell[rows]], row_level[rows]
            users = np.bincount(pair, None if audience.count is None else audience.count[among])
            weight = users
            if audience.weight is not None:
                weight = np.bincount(pair, self.row_weight[among])
            share = weight / self.weight[cell]
        return Slicing(request.column, request.method, scope, labels, cell, level, users, share)


def _codes(variable: Variable) -> Codes:
    return Codes(variable.codes, len(variable.levels))


def _treatment_only(audience: Audience, variable: Variable) -> bool:
    """True of watch time and the like: all controls have one value, perhaps the missing one."""
    respondents = audience.respondents
    codes = audience.respondent_codes(variable)
    control, counts = audience.group[respondents] == CONTROL, audience.respondent_counts
    if control.all() or not control.any() or np.ptp(codes[control]):
        return False
    differing = counts @ (codes != codes[control][0])
    controls = counts @ control
    return differing * controls / counts.sum() >= _EXPECTED_CONTROLS
