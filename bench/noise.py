"""How much noise Isomap survives, as a Markdown table: `python -m bench.noise`."""

from sklearn import manifold

from bench.embedders import K, score
from fastmanifold import Isomap, datasets

NOISES = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1]
SEEDS = range(100, 120)


def _unrolled(method: type, noise: float) -> int:
    """How many rolls of 1,500 points come out with an R² above 0.9 on both coordinates."""
    rolls = (datasets.make_swiss_roll(1500, noise=noise, random_state=seed) for seed in SEEDS)
    scores = (score(method(n_neighbors=K).fit_transform(X), X, truth) for X, truth in rolls)
    return sum(min(found.values()) > 0.9 for found in scores)


def main() -> None:
    rows = [["Noise", *NOISES], ["---"] * (len(NOISES) + 1)]
    for name, method in [("scikit-learn", manifold.Isomap), ("fastmanifold", Isomap)]:
        rows.append([name, *(_unrolled(method, noise) for noise in NOISES)])
    print("\n".join(f"| {' | '.join(map(str, row))} |" for row in rows))


if __name__ == "__main__":
    main()
