"""The table of ratios, as Markdown."""

from typing import Any

from bench.harness import Case

type Measurement = dict[str, Any]


def ratio_table(cases: list[Case], measured: dict[str, Measurement]) -> str:
    """One row for each case whose own job was measured."""
    rows = [["Job", "fastmanifold", "Peers, fastest first", "Ratio", "Target", "Met"], ["---"] * 6]
    rows += [_row(case, measured) for case in cases if case.ours.id in measured]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(case: Case, measured: dict[str, Measurement]) -> list[str]:
    ours = measured[case.ours.id]
    peers = [job for job in case.peers if job.id in measured]
    peers.sort(key=lambda job: measured[job.id]["seconds"])
    goals, ratio = {}, ""
    if peers:
        fastest = measured[peers[0].id]
        speed_up = fastest["seconds"] / ours["seconds"]
        ratio = f"{speed_up:.3g}×" if speed_up < 1000 else f"{speed_up:,.0f}×"
        if case.target:
            goals[f"{case.target:.3g}×"] = speed_up >= case.target
        if case.memory_ratio:
            limit = case.memory_ratio * fastest["peak_bytes"]
            goals[f"{case.memory_ratio:g}× the memory"] = ours["peak_bytes"] <= limit
    if case.max_seconds:
        goals[f"{case.max_seconds:g} s"] = ours["seconds"] <= case.max_seconds
    if case.max_bytes:
        goals[_size(case.max_bytes)] = ours["peak_bytes"] <= case.max_bytes
    for name, floor in (case.at_least or {}).items():
        goals[f"{name} {floor:g}"] = ours["scores"][name] >= floor
    missed = [goal for goal, is_met in goals.items() if not is_met]
    verdict = f"**no** ({', '.join(missed)})" if missed else "yes" if goals else ""
    described = [
        f"{job.name if job.data == case.ours.data else job.id}: {_describe(measured[job.id])}"
        for job in peers
    ]
    return [case.name, _describe(ours), "<br>".join(described), ratio, ", ".join(goals), verdict]


def _describe(measurement: Measurement) -> str:
    scores = [f"{name} {value:.5g}" for name, value in measurement["scores"].items()]
    return ", ".join([f"{measurement['seconds']:.3g} s", _size(measurement["peak_bytes"]), *scores])


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
