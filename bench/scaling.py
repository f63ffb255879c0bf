"""Draw docs/images/scaling.png: `python -m bench.scaling`."""

import time

import matplotlib.pyplot as plt

import fastmanifold
from fastmanifold import datasets

SIZES = [1000, 3000, 10_000, 20_000, 30_000, 100_000, 300_000, 1_000_000]
METHODS = {
    "Isomap": fastmanifold.Isomap,
    "LLE": fastmanifold.LocallyLinearEmbedding,
    "Laplacian eigenmaps": fastmanifold.SpectralEmbedding,
}


def _seconds(method: type, n: int) -> float:
    X, times = datasets.make_swiss_roll(n)[0], []
    for _ in range(2):
        start = time.perf_counter()
        method().fit(X)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for name, method in METHODS.items():
        axes.loglog(SIZES, [_seconds(method, n) for n in SIZES], "o-", label=name)
    axes.loglog(SIZES, [n * 1e-6 for n in SIZES], ":", color="grey", label="1 µs a row")
    axes.set(xlabel="Rows of the Swiss roll", ylabel="Seconds to fit, default settings")
    axes.set_title("Isomap is exact up to 20,000 rows and uses landmarks beyond", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig("docs/images/scaling.png", dpi=100)


if __name__ == "__main__":
    main()
