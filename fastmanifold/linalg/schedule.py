"""Which panels of a factor can be worked on at the same time."""

from collections import defaultdict
from dataclasses import dataclass, field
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


@dataclass
class _Chain:
    """Panels of which each waits only for the one before, as along a separator."""

    stage: int
    cost: float = 0.0
    panels: list[int] = field(default_factory=list)


def stages(
    parent: np.ndarray, costs: np.ndarray, task_cost: tuple[float, float]
) -> list[list[np.ndarray]]:
    """Tasks of whole panels, stage by stage. Each stage ends in a wait, so there are few."""
    plan = schedule(parent, costs, task_cost)
    awaited: dict[int, list[_Chain]] = defaultdict(list)
    by_stage: dict[int, list[_Chain]] = defaultdict(list)
    for panel in (panel for wave in plan.waves for panel in wave.tolist()):
        before = awaited[panel]
        if len(before) == 1 and before[0].cost + costs[panel] <= task_cost[1]:
            chain = before[0]
        else:
            chain = _Chain(max((earlier.stage + 1 for earlier in before), default=0))
            by_stage[chain.stage].append(chain)
        chain.panels.append(panel)
        chain.cost += costs[panel]
        awaited[parent[panel]].append(chain)
    result = [plan.subtrees]
    for chains in by_stage.values():
        tasks = [np.array(chain.panels) for chain in sorted(chains, key=lambda chain: -chain.cost)]
        is_cheap = sum(chain.cost for chain in chains) < task_cost[0]
        result.append([np.concatenate(tasks)] if is_cheap else tasks)
    return result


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
