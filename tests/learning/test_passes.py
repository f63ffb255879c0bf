"""The compiled passes and statistics against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fastmanifold import LogisticRegression, MLPClassifier, MLPRegressor, check_gradient
from fastmanifold.learning import samples
from fastmanifold.learning.scaling import describe_features, named_scaling

ACTIVATIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "identity": lambda z: z,
}


def naive_scores(layers, activation, X):
    for layer in layers:
        scores = layer[:, 0] + X @ layer[:, 1:].T
        X = ACTIVATIONS[activation](scores)
    return scores


def naive_cost(layers, activation, output, X, targets, weights, alpha):
    scores = naive_scores(layers, activation, X)
    losses = {
        "linear": (scores - targets) ** 2 / 2,
        "sigmoid": np.logaddexp(0, scores) - targets * scores,
        "softmax": -targets * special.log_softmax(scores, axis=1),
    }[output]
    penalty = alpha / 2 * sum((layer[:, 1:] ** 2).sum() for layer in layers)
    return (weights @ losses.sum(axis=1) + penalty) / weights.sum()


@pytest.mark.parametrize("output", ["linear", "sigmoid", "softmax"])
@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([1, 7, 300]),
    n_features=st.sampled_from([1, 3, 21]),
    hidden=st.lists(st.integers(1, 9), max_size=3),
    activation=st.sampled_from(list(ACTIVATIONS)),
    container=st.sampled_from([np.array, sparse.csr_array]),
)
def test_cost_gradient_and_outputs_match_numpy(
    output, seed, n_rows, n_features, hidden, activation, container
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.7)
    widths, weights = [n_features, *hidden, 3], rng.uniform(0.1, 2, n_rows)
    layers = [rng.normal(size=(widths[i + 1], widths[i] + 1)) for i in range(len(widths) - 1)]
    if output == "linear":
        model = MLPRegressor(activation=activation, alpha=0.7)
        y = targets = rng.normal(size=(n_rows, 3))
    else:
        model = MLPClassifier(activation=activation, alpha=0.7, output=output)
        y = rng.integers(3, size=n_rows)
        targets = np.eye(3)[y]
    cost, gradient = model.set_weights(layers).cost_and_gradient(container(X), y, None, weights)

    def expected(moved):
        return naive_cost(moved, activation, output, X, targets, weights, 0.7)

    assert cost == pytest.approx(expected(layers), rel=1e-12)
    steps = [1e-7 * rng.normal(size=layer.shape) for layer in layers]
    up, down = ([a + sign * b for a, b in zip(layers, steps, strict=True)] for sign in (1, -1))
    predicted = 2 * gradient @ np.concatenate([step.ravel() for step in steps])
    assert predicted == pytest.approx(expected(up) - expected(down), rel=1e-5, abs=1e-13)
    respond = model.predict if output == "linear" else model.decision_function
    assert_allclose(respond(container(X)), naive_scores(layers, activation, X), atol=1e-11)


def test_probabilities_and_losses_keep_their_digits_far_into_the_tails():
    scores = np.linspace(-690, 690, 4001)[:, None]
    model = MLPClassifier(alpha=0).set_weights([[[0, 1], [0, 0], [0, 0.5]]])
    expected = special.softmax(scores * [1, 0, 0.5], axis=1)
    assert_allclose(model.predict_proba(scores), expected, rtol=1e-12)
    binary = MLPClassifier(alpha=0).set_weights([[0, 1]])
    for score in (-600, -30, -1, -1e-9, 0, 0.3, 5, 40, 1e6):
        assert binary.cost([[score]], [0]) == pytest.approx(np.logaddexp(0, score), 1e-12, 0)
    assert_allclose(binary.predict_log_proba([[2000]]), [[-2000, 0]])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("work_per_block", [1e9, 500])
def test_column_statistics_match_numpy_however_rows_are_split(
    container, work_per_block, monkeypatch
):
    monkeypatch.setattr(samples, "_WORK_PER_BLOCK", work_per_block)
    monkeypatch.setattr(samples, "_WORK_PER_RESULT", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * [1, 1, 0, 0, 1e-9] + [0, 1e8, 0, 0.1, 0]
    X[::3, 0] = 0
    weights = rng.integers(0, 4, 200) * (np.arange(200) > 30.0)
    rows = samples.unlabelled(container(X), samples.as_sample_weight(weights, 200))
    columns, repeated = describe_features(rows), X.repeat(weights, axis=0)
    assert_allclose(columns.mean, repeated.mean(axis=0), rtol=1e-12)
    assert_allclose(columns.spread(True), (repeated - repeated[0]).std(axis=0), rtol=1e-7)
    assert_array_equal([columns.low, columns.high], [repeated.min(axis=0), repeated.max(axis=0)])
    first = repeated[:, 0]
    for name, scaled in {
        "max": first / np.abs(first).max(),
        "mean": (first - first.mean()) / np.ptp(first),
        "std": (first - first.mean()) / first.std(),
    }.items():
        shift, gain = named_scaling(name, columns, is_centred=True)
        assert_allclose((first - shift[0]) * gain[0], scaled)


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier((5, 4), "sigmoid", output="sigmoid", alpha=3),
        MLPClassifier(5, "tanh", alpha=3),
        MLPRegressor(5, "tanh", alpha=3),
        LogisticRegression(C=0.3, degree=2, multi_class="ovr"),
    ],
)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_check_gradient_passes_our_models_and_leaves_them_unfitted(model, container):
    X = np.random.default_rng(0).normal(3, 50, size=(12, 3))
    assert check_gradient(model, container(X), np.arange(12) % 3) < 1e-8
    assert not hasattr(model, "n_features_in_")


def test_check_gradient_catches_a_penalty_that_forgets_the_row_count():
    rng = np.random.default_rng(0)
    X, y, model = rng.normal(size=(20, 2)), np.arange(20) % 2, LogisticRegression()

    def misprinted(theta):
        cost, gradient = model.cost_and_gradient(X, y, theta)
        return cost, gradient + (1 - 1 / 20) * theta * [0, 1, 1]

    assert check_gradient(model, X, y, parameters=[1, -2, 3]) < 1e-8
    assert check_gradient(misprinted, [1, -2, 3]) > 0.5
