"""Isomap, LLE and Laplacian eigenmaps, from ten thousand rows to a million."""

from bench.data import fashion_mnist, roll
from bench.embedders import checked_for_convergence, ours, scikit_learn, tapkee
from bench.harness import Case, Job

LLE, SPECTRAL = "LocallyLinearEmbedding", "SpectralEmbedding"
ROLL_100K, ROLL_1M, FASHION_70K = roll(100_000), roll(1_000_000), fashion_mnist(70_000)

ISOMAP_FASHION_PEER = scikit_learn("Isomap", fashion_mnist(10_000))
LLE_FASHION_PEER = scikit_learn(LLE, fashion_mnist(20_000))
LLE_PEERS = (scikit_learn(LLE, ROLL_100K, 2), tapkee("lle", ROLL_100K))
LANDMARK_PEER = tapkee("l-isomap", ROLL_100K, n_landmarks=200)


def _spectral(rows: int, rounds: int) -> Job:
    return checked_for_convergence(ours(SPECTRAL, roll(rows), rounds))


def _amg(rows: int, rounds: int) -> Job:
    return checked_for_convergence(scikit_learn(SPECTRAL, roll(rows), rounds, eigen_solver="amg"))


_GROWTH = {
    "Isomap": (ours("Isomap", ROLL_100K, 5), ours("Isomap", ROLL_1M, 3)),
    "LLE": (ours(LLE, ROLL_100K, 5), ours(LLE, ROLL_1M, 3)),
    "Laplacian eigenmaps": (_spectral(100_000, 5), _spectral(1_000_000, 3)),
}

CASES = [
    Case(
        "Exact Isomap, roll 10k",
        ours("Isomap", roll(10_000)),
        (scikit_learn("Isomap", roll(10_000)), tapkee("isomap", roll(10_000))),
        20,
        max_bytes=5 * 10_000**2,
    ),
    Case(
        "Exact Isomap, Fashion-MNIST 10k",
        ours("Isomap", fashion_mnist(10_000)),
        (ISOMAP_FASHION_PEER,),
        12,
    ),
    Case(
        "Landmark Isomap (200), roll 100k",
        ours("Isomap", ROLL_100K, 5, n_landmarks=200),
        (LANDMARK_PEER,),
        10,
    ),
    Case("LLE, roll 100k", _GROWTH["LLE"][0], LLE_PEERS, 20),
    Case("LLE, Fashion-MNIST 20k", ours(LLE, fashion_mnist(20_000)), (LLE_FASHION_PEER,), 12),
    Case(
        "Laplacian eigenmaps, roll 100k",
        _spectral(100_000, 5),
        (_amg(100_000, 5), checked_for_convergence(tapkee("la", ROLL_100K))),
        3,
    ),
    Case(
        "LLE, roll 1M", _GROWTH["LLE"][1], LLE_PEERS, 1, max_bytes=5e9, at_least={"R² long": 0.99}
    ),
    Case(
        "Default Isomap, roll 1M",
        _GROWTH["Isomap"][1],
        (LANDMARK_PEER,),
        1,
        max_bytes=3e9,
        at_least={"R² long": 0.999, "R² short": 0.999},
    ),
    Case(
        "Laplacian eigenmaps, roll 1M",
        _spectral(1_000_000, 3),
        (_amg(1_000_000, 2),),
        3,
        at_least={"digits converged": 3},
    ),
    Case(
        "Laplacian eigenmaps, Fashion-MNIST 70k",
        ours(SPECTRAL, FASHION_70K, 2),
        (scikit_learn(SPECTRAL, FASHION_70K, eigen_solver="amg"),),
        12,
    ),
    Case("LLE, Fashion-MNIST 70k", ours(LLE, FASHION_70K, 2), (LLE_FASHION_PEER,), 2),
    Case(
        "Default Isomap, Fashion-MNIST 70k",
        ours("Isomap", FASHION_70K, 2),
        (ISOMAP_FASHION_PEER,),
        2,
    ),
    *(
        Case(f"{name}, ten times the rows", large, (small,), 1 / 20, memory_ratio=13)
        for name, (small, large) in _GROWTH.items()
    ),
]
