"""Subset selection among candidates (section 4.3), and the NMS baseline (section 5.2).

For n candidates, `scores` (n,) holds s_m, `penalties` (n, n) the symmetric s_mn (zero between
classes), and `valid_pairs` (n, n) the symmetric V_o. Diagonals are ignored. Each `select_`
function returns the selected indices in ascending order.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datasets.masks.mask import Mask

NMS_COVERAGE_THRESHOLD = 0.5
# CP-SAT requires integer coefficients, so they are scaled to have this maximum magnitude.
MAX_COEFFICIENT = 1e7


def compute_objective(scores: NDArray, penalties: NDArray, indices: list[int]) -> float:
    """Return eq. 14 for the subset `indices`: the scores minus the penalty of each ordered pair."""
    subset_penalties = penalties[np.ix_(indices, indices)]
    return float(scores[indices].sum() - subset_penalties.sum() + subset_penalties.trace())


def select_greedy(scores: NDArray, penalties: NDArray, valid_pairs: NDArray[np.bool_]) -> list[int]:
    """Repeatedly add the valid candidate with the largest gain in eq. 14, while it is positive."""
    gains = np.array(scores, float)
    selected_indices = []
    while gains.max(initial=0) > 0:
        best_index = int(gains.argmax())
        selected_indices.append(best_index)
        gains -= 2 * penalties[best_index]
        gains[~valid_pairs[best_index]] = gains[best_index] = -np.inf
    return sorted(selected_indices)


def select_exact(
    scores: NDArray, penalties: NDArray, valid_pairs: NDArray[np.bool_], time_limit: float
) -> list[int]:
    """Return the maximiser of eq. 14, or the best subset found in `time_limit`.

    The limit is in CP-SAT's deterministic seconds, so the result does not depend on CPU speed or
    load. It is never worse than that of `select_greedy`.
    """
    greedy_indices = select_greedy(scores, penalties, valid_pairs)
    pair_costs = np.where(valid_pairs, 2.0 * penalties, 0)
    np.fill_diagonal(pair_costs, 0)
    # Presolve. Removing a candidate lowers the objective by at most its upper bound, so some
    # optimum has no candidate with a bound <= 0 and no pair whose cost reaches either bound.
    upper_bounds = scores - np.minimum(pair_costs, 0).sum(axis=1)
    kept_indices = np.flatnonzero(upper_bounds > 0)
    if not len(kept_indices):
        return greedy_indices
    pairs = np.ix_(kept_indices, kept_indices)
    conflicts = (~valid_pairs | (pair_costs >= np.minimum.outer(upper_bounds, upper_bounds)))[pairs]
    pair_costs = np.where(conflicts, 0, pair_costs[pairs])
    hint = np.isin(kept_indices, greedy_indices)
    solution = _solve_integer_program(scores[kept_indices], pair_costs, conflicts, hint, time_limit)
    return max(
        greedy_indices,
        kept_indices[solution].tolist(),
        key=lambda indices: compute_objective(scores, penalties, indices),
    )


def _solve_integer_program(
    scores: NDArray,
    pair_costs: NDArray,
    conflicts: NDArray[np.bool_],
    hint: NDArray[np.bool_],
    time_limit: float,
) -> list[int]:
    """Solve eq. 15 with CP-SAT, linearised with one auxiliary variable per quadratic term."""
    from ortools.sat.python import cp_model

    scale = MAX_COEFFICIENT / max(np.abs(scores).max(), np.abs(pair_costs).max())
    model = cp_model.CpModel()
    is_selected = [model.new_bool_var("") for _ in scores]
    for m, conflict_row in enumerate(np.triu(conflicts, 1)):
        exclusions = [~is_selected[n] for n in np.flatnonzero(conflict_row)]
        model.add_bool_and(exclusions).only_enforce_if(is_selected[m])
        model.add_hint(is_selected[m], bool(hint[m]))
    variables = list(is_selected)
    coefficients = [round(float(score) * scale) for score in scores]
    for m, n in np.argwhere(np.triu(pair_costs, 1)).tolist():
        is_pair_selected = model.new_bool_var("")
        if pair_costs[m, n] > 0:
            model.add_bool_or([~is_selected[m], ~is_selected[n], is_pair_selected])
        else:
            model.add_bool_and([is_selected[m], is_selected[n]]).only_enforce_if(is_pair_selected)
        model.add_hint(is_pair_selected, bool(hint[m] and hint[n]))
        variables.append(is_pair_selected)
        coefficients.append(-round(float(pair_costs[m, n]) * scale))
    model.maximize(cp_model.LinearExpr.weighted_sum(variables, coefficients))

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = time_limit
    solver.parameters.linearization_level = 2
    solver.parameters.catch_sigint_signal = False
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return []
    return [m for m, variable in enumerate(is_selected) if solver.boolean_value(variable)]


def select_nms(masks: Sequence[Mask], labels: ArrayLike, scores: ArrayLike) -> list[int]:
    """Run per-class non-maximum suppression.

    By decreasing score, a mask is kept unless a kept mask with its label covers more than
    `NMS_COVERAGE_THRESHOLD` of its area.
    """
    mask_labels = np.asarray(labels).tolist()
    kept_by_label: dict[int, list[int]] = defaultdict(list)
    for m in np.argsort(-np.asarray(scores), kind="stable").tolist():
        mask, kept_indices = masks[m], kept_by_label[mask_labels[m]]
        max_intersection = NMS_COVERAGE_THRESHOLD * mask.area
        if all(mask.compute_intersection_area(masks[n]) <= max_intersection for n in kept_indices):
            kept_indices.append(m)
    return sorted(m for kept_indices in kept_by_label.values() for m in kept_indices)
