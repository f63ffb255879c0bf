"""Regression, networks, k-means and independent components."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import log_softmax

from bench.data import count, fashion_mnist
from bench.harness import Case, Data, Job
from fastmanifold import datasets

_PEER_STEPS = 100
_PEER_MODULES = {
    "FastICA": "decomposition",
    "KMeans": "cluster",
    "LinearRegression": "linear_model",
    "LogisticRegression": "linear_model",
    "MLPClassifier": "neural_network",
    "MLPRegressor": "neural_network",
}


def ours(name: str, **options: Any) -> Callable[..., Any]:
    """A function that fits our estimator."""
    return lambda X, y: getattr(import_module("fastmanifold"), name)(**options).fit(X, y)


def theirs(name: str, **options: Any) -> Callable[..., Any]:
    """A function that fits scikit-learn's."""
    module = f"sklearn.{_PEER_MODULES[name]}"
    return lambda X, y: getattr(import_module(module), name)(**options).fit(X, y)


def versus(
    name: str, data: Data, fit: Any, peer: Any, target: float, score: Any = None, rounds: int = 3
) -> Case:
    """Two fits of the same data."""
    jobs = [
        Job(f"{side} {name}", data, run, score, rounds)
        for side, run in (("fastmanifold", fit), ("scikit-learn", peer))
    ]
    return Case(f"{name}, {data.name}", jobs[0], (jobs[1],), target)


def inference(name: str, data: Data, fits: tuple[Any, Any], method: str, calls: int = 1) -> Case:
    """`calls` calls of a method, on models that were fitted to the warm-up rows."""

    def job(side: str, fit: Any) -> Job:
        models: list[Any] = []

        def run(X: np.ndarray, y: np.ndarray) -> Any:
            if not models:
                models.append(fit(X, y))
            return [getattr(models[0], method)(X) for _ in range(calls)][-1]

        return Job(f"{side} {name}", data, run, rounds=3)

    name = f"{name}.{method}" + (f" {calls} times" if calls > 1 else "")
    return Case(
        f"{name}, {data.name}", job("fastmanifold", fits[0]), (job("scikit-learn", fits[1]),), 1
    )


def linear_data(n: int, n_features: int) -> Data:
    def load() -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(0)
        X = generator.standard_normal((n, n_features))
        return X, X @ generator.standard_normal(n_features) + 3 + generator.standard_normal(n)

    return Data(f"linear {count(n)} x {n_features}", load)


def chart(n: int) -> Data:
    """The Swiss roll's true coordinates and its points, standardised, in float32."""

    def load() -> tuple[np.ndarray, ...]:
        pair = datasets.make_swiss_roll(n, random_state=0)[::-1]
        return tuple(((part - part.mean(0)) / part.std(0)).astype(np.float32) for part in pair)

    return Data(f"roll chart {count(n)}", load)


def blobs(n: int, n_features: int, n_centres: int) -> Data:
    def load() -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(0)
        labels = generator.integers(n_centres, size=n)
        centres = 2 * generator.standard_normal((n_centres, n_features))
        return centres[labels] + generator.standard_normal((n, n_features)), labels

    return Data(f"{n_centres} blobs {count(n)} x {n_features}", load)


def mixtures(n: int, n_sources: int) -> Data:
    """Mixed Laplace and uniform signals, and the signals."""

    def load() -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(0)
        sources = generator.laplace(size=(n, n_sources))
        sources[:, ::2] = generator.uniform(-2, 2, sources[:, ::2].shape)
        return sources @ generator.standard_normal((n_sources, n_sources)), sources

    return Data(f"mixtures {count(n)} x {n_sources}", load)


def cross_entropy(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The objective at λ = 1, from the weights alone, so that both sides are judged alike."""
    is_network = hasattr(model, "coefs_")
    matrices = model.coefs_ if is_network else [model.coef_.T]
    biases = model.intercepts_ if is_network else [model.intercept_]
    scores = X @ matrices[0].astype(X.dtype) + biases[0].astype(np.float64)
    if is_network:
        scores = 1 / (1 + np.exp(-scores)) @ matrices[1] + biases[1]
    penalty = sum(np.square(matrix, dtype=np.float64).sum() for matrix in matrices) / (2 * len(y))
    return {"loss": penalty - log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()}


def race(name: str, estimator: str, **options: Any) -> Case:
    """Our time to the loss that scikit-learn's L-BFGS reaches in 100 steps."""
    data = fashion_mnist(60_000)
    peer = theirs(estimator, solver="lbfgs", max_iter=_PEER_STEPS, tol=0, **options)
    fit = partial(ours, estimator, solver="lbfgs", tol=0, **options)

    @cache
    def find_steps() -> tuple[int, float]:
        X, y = data.load()
        goal = cross_entropy(peer(X, y), X, y)["loss"]
        curve = fit(max_iter=_PEER_STEPS // 2)(X, y).loss_curve_
        return 1 + int(np.sum(curve > goal)), goal

    def score(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        loss = cross_entropy(model, X, y)["loss"]
        return {
            "loss": loss,
            "steps": model.n_iter_,
            "peer's loss over ours": find_steps()[1] / loss,
        }

    job = Job(
        f"fastmanifold {name}", data, lambda X, y: fit(max_iter=find_steps()[0])(X, y), score, 3
    )
    rival = Job(f"scikit-learn {name}", data, peer, cross_entropy)
    return Case(f"{name}, {data.name}", job, (rival,), 4, at_least={"peer's loss over ours": 1})


def epochs(n_epochs: int) -> Case:
    """Adam at the same rate and batch size, from each library's own random start."""
    data, name = chart(100_000), f"2-64-64-3 network, {n_epochs} epochs"
    shared = {"hidden_layer_sizes": (64, 64), "alpha": 0, "solver": "adam", "batch_size": 200}
    shared |= {"max_iter": n_epochs, "tol": 0, "random_state": 0}

    def pytorch(X: np.ndarray, y: np.ndarray) -> Any:
        import torch
        from torch.nn import Linear, ReLU, Sequential

        torch.manual_seed(0)
        network = Sequential(Linear(2, 64), ReLU(), Linear(64, 64), ReLU(), Linear(64, 3))
        optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)
        inputs, targets = torch.from_numpy(X), torch.from_numpy(y)
        for _ in range(n_epochs):
            order = torch.randperm(len(X))
            for batch in zip(inputs[order].split(200), targets[order].split(200), strict=True):
                optimiser.zero_grad()
                torch.nn.functional.mse_loss(network(batch[0]), batch[1]).backward()
                optimiser.step()
        network.predict = lambda rows: network(torch.from_numpy(rows)).detach().numpy()
        return network

    runs = {
        "fastmanifold": ours("MLPRegressor", learning_rate=1e-3, **shared),
        "scikit-learn": theirs("MLPRegressor", learning_rate_init=1e-3, **shared),
        "PyTorch": pytorch,
    }
    jobs = [Job(f"{side} {name}", data, run, squared_error, 2) for side, run in runs.items()]
    return Case(f"{name}, {data.name}", jobs[0], tuple(jobs[1:]), 3)


def squared_error(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    return {"MSE": np.mean((model.predict(X) - y) ** 2)}


def descent(data: Data, n_steps: int, target: float, repeats: int = 1) -> Case:
    """The textbook iteration from zero, recording the cost of each step."""

    def vectorised(X: np.ndarray, y: np.ndarray) -> float:
        design, m = np.column_stack([np.ones(len(X)), X]), len(X)
        theta, misses, curve = np.zeros(design.shape[1]), -y, np.empty(n_steps)
        for step in range(n_steps):
            theta -= 0.01 / m * (misses @ design)
            misses = design @ theta - y
            curve[step] = misses @ misses / (2 * m)
        return curve[-1]

    options = {"scaling": None, "tol": 0, "learning_rate": 0.01, "max_iter": n_steps}
    fit = ours("LinearRegression", solver="gd", **options)
    name = f"gradient descent, {n_steps} steps" + (f", {repeats} fits" if repeats > 1 else "")

    def job(side: str, run: Any) -> Job:
        return Job(
            f"{side} {name}",
            data,
            lambda X, y: [run(X, y) for _ in range(repeats)][-1],
            lambda cost, X, y: {"cost": cost},
            rounds=2,
        )

    rival = job("NumPy", vectorised)
    return Case(
        f"{name}, {data.name}", job("fastmanifold", lambda X, y: fit(X, y).loss_), (rival,), target
    )


def inertia(model: Any, X: np.ndarray, _: Any) -> dict[str, float]:
    return {"inertia": model.inertia_ / len(X)}


def separation(model: Any, X: np.ndarray, sources: np.ndarray) -> dict[str, float]:
    n_sources = sources.shape[1]
    correlations = np.corrcoef(model.transform(X).T, sources.T)[:n_sources, n_sources:]
    return {"worst correlation": np.abs(correlations).max(axis=0).min()}


def both(name: str, **options: Any) -> tuple[Any, Any]:
    return ours(name, **options), theirs(name, **options)


def accuracy(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    return {"accuracy": model.score(X, y)}


_LINEAR, _LOGISTIC = both("LinearRegression"), both("LogisticRegression")
_NETWORK = both("MLPRegressor", hidden_layer_sizes=(64, 64), max_iter=5)
_ICA = both("FastICA", random_state=0)


def _kmeans(n_clusters: int) -> tuple[Any, Any]:
    return both("KMeans", n_clusters=n_clusters, n_init=1, random_state=0)


def _from_first_rows(side: Any, n_clusters: int) -> Any:
    """The same start on both sides, so that both should end at the same inertia."""
    return lambda X, y: side("KMeans", n_clusters=n_clusters, init=X[:n_clusters])(X, y)


CASES = [
    race("784-25-10 sigmoid network", "MLPClassifier", hidden_layer_sizes=(25,),
         activation="logistic", alpha=1.0, random_state=0),
    race("logistic regression", "LogisticRegression"),
    epochs(10),
    descent(linear_data(97, 1), 1500, target=20, repeats=100),
    descent(linear_data(10**6, 50), 100, target=2),
    versus("least squares", linear_data(10**6, 50), *_LINEAR, 5, squared_error),
    versus("k-means (10)", fashion_mnist(70_000), *_kmeans(10), 1, inertia, rounds=1),
    versus("k-means (10) from the same centres", fashion_mnist(70_000),
           _from_first_rows(ours, 10), _from_first_rows(theirs, 10), 1, inertia, rounds=1),
    versus("k-means (100)", blobs(200_000, 20, 100), *_kmeans(100), 1, inertia),
    versus("k-means (8)", blobs(10**6, 2, 8), *_kmeans(8), 1, inertia),
    versus("FastICA", mixtures(10**6, 4), *_ICA, 1, separation),
    versus("FastICA", mixtures(100_000, 50), *_ICA, 1, separation),
    versus("default logistic regression", blobs(10**6, 2, 8), *_LOGISTIC, 1, accuracy, rounds=1),
    versus("default logistic regression", fashion_mnist(60_000), *_LOGISTIC, 1, cross_entropy,
           rounds=1),
    versus("small least squares", linear_data(100, 5), *_LINEAR, 1, squared_error, rounds=30),
    versus("small logistic regression", blobs(100, 5, 3), *_LOGISTIC, 1, accuracy, rounds=30),
    versus("small k-means (3)", blobs(100, 5, 3), *_kmeans(3), 1, inertia, rounds=30),
    versus("small FastICA", mixtures(100, 2), *_ICA, 1, separation, rounds=30),
    inference("LinearRegression", linear_data(10**6, 50), _LINEAR, "predict"),
    inference("LinearRegression", linear_data(100, 5), _LINEAR, "predict", 1000),
    inference("LogisticRegression", blobs(10**6, 2, 8), _LOGISTIC, "predict_proba"),
    inference("MLPRegressor", chart(10**6), _NETWORK, "predict"),
    inference("MLPRegressor", chart(100), _NETWORK, "predict", 1000),
    inference("KMeans", blobs(200_000, 20, 100), _kmeans(100), "predict"),
    inference("FastICA", mixtures(10**6, 4), _ICA, "transform"),
]  # fmt: skip
