"""Which panels of a factor can be worked on at the same time."""

from typing import NamedTuple

import numpy as np

from fastmanifold.runtime.jit import kernel

# Enough subtrees to balance many cores. No count depends on the threads, so results do not.
_SUBTREES = 32


class Schedule(NamedTuple):
    """Each of `subtrees` is a task whose panels go in order; then come the waves, one by one.

    The panels of a wave are independent of each other.
    """

    subtrees: list[np.ndarray]
    waves: list[np.ndarray]

    def stages(self, costs: np.ndarray, min_cost: float) -> list[list[np.ndarray]]:
        """Tasks of whole panels, stage by stage. Cheap waves are run together as one task."""
        stages = [self.subtrees]
        for wave in self.waves:
            if costs[wave].sum() >= min_cost:
                stages.append(list(wave[:, None]))
            elif len(stages[-1]) == 1 and costs[stages[-1][0]].sum() < 10 * min_cost:
                stages[-1] = [np.r_[stages[-1][0], wave]]
            else:
                stages.append([wave])
        return stages


def schedule(parent: np.ndarray, costs: np.ndarray, task_cost: tuple[float, float]) -> Schedule:
    """Split the tree of panels into subtrees whose cost is within `task_cost`, and a top."""
    limit = float(np.clip(costs.sum() / _SUBTREES, *task_cost))
    below, group = costs.astype(np.float64), np.zeros(len(parent), np.int64)
    _assign_groups(parent, below, limit, group)
    by_group = np.argsort(group, kind="stable")
    groups = np.split(by_group, np.flatnonzero(np.diff(group[by_group])) + 1)
    subtrees = [panels for panels in groups if group[panels[0]] < 0]
    subtrees.sort(key=lambda panels: -costs[panels].sum())
    return Schedule(subtrees, groups[len(subtrees) :])


@kernel
def _assign_groups(parent: np.ndarray, below: np.ndarray, limit: float, group: np.ndarray) -> None:
    """Give top panels their wave, from 0 up, and the others a negative task number."""
    for panel in range(parent.size):
        if parent[panel] >= 0:
            below[parent[panel]] += below[panel]
            if below[panel] > limit:
                group[parent[panel]] = max(group[parent[panel]], group[panel] + 1)
    task, load = -1, 0.0
    for panel in range(parent.size - 1, -1, -1):
        if below[panel] > limit:
            continue
        if parent[panel] >= 0 and below[parent[panel]] <= limit:
            group[panel] = group[parent[panel]]
            continue
        if load + below[panel] > limit:
            task, load = task - 1, 0.0
        group[panel] = task
        load += below[panel]
