import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

from fastmanifold import MLPClassifier, MLPRegressor, datasets
from fastmanifold.learning import adam

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]
AND, OR, NOR = [-30, 20, 20], [-10, 20, 20], [10, -20, -20]


@pytest.fixture
def wave():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    return X, np.column_stack([np.sin(2 * X[:, 0]), X[:, 0] * X[:, 1]])


@pytest.mark.parametrize(
    ("weights", "X", "truth"),
    [
        ([AND], CORNERS, [0, 0, 0, 1]),
        ([OR], CORNERS, [0, 1, 1, 1]),
        ([[10, -20]], [[0], [1]], [1, 0]),
        ([[AND, NOR], [OR]], CORNERS, [1, 0, 0, 1]),
    ],
    ids=["AND", "OR", "NOT", "XNOR"],
)
def test_hand_set_weights_compute_the_logic_gates(weights, X, truth):
    model = MLPClassifier(activation="sigmoid", output="sigmoid").set_weights(weights)
    assert_allclose(model.predict_proba(X)[:, 1], truth, atol=1e-4)
    assert_array_equal(model.predict(X), truth)


def test_weights_round_trip_and_edits_take_effect(wave):
    X, Y = wave
    model = MLPRegressor((5, 4), max_iter=3, tol=0).fit(X, Y)
    assert [matrix.shape for matrix in model.get_weights()] == [(5, 3), (4, 6), (2, 5)]
    assert [matrix.shape for matrix in model.coefs_] == [(2, 5), (5, 4), (4, 2)]
    copy = MLPRegressor().set_weights(model.get_weights())
    assert_array_equal(copy.predict(X), model.predict(X))
    model.intercepts_[-1] += 1
    assert_allclose(model.predict(X), copy.predict(X) + 1)
    with pytest.raises(ValueError, match=r"weights\[1\] needs 3 columns"):
        model.set_weights([[AND, NOR], [1, 2]])


@pytest.mark.parametrize("solver", ["lbfgs", "bfgs", "cg", "gd", "adam"])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_every_solver_learns_with_every_activation(wave, solver, activation):
    model = MLPRegressor(16, activation, solver=solver, tol=0, batch_size=10)
    model.set_params(max_iter=3000 if solver == "gd" else 300).fit(*wave)
    assert model.score(*wave) > 0.93
    if solver != "adam":
        assert (np.diff(model.loss_curve_) <= 0).all()
        assert model.loss_ == pytest.approx(model.cost(*wave), rel=1e-8)


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
@pytest.mark.parametrize(("solver", "dtype"), [("adam", np.float32), ("lbfgs", np.uint8)])
def test_digits_are_recognised_from_raw_pixels(output, solver, dtype):
    X, y = load_digits(return_X_y=True)
    model = MLPClassifier(50, output=output, solver=solver, alpha=0.1, tol=0)
    assert model.fit(X[::2].astype(dtype), y[::2]).score(X[1::2], y[1::2]) > 0.95


def test_adam_follows_the_papers_update(wave):
    X, Y = wave
    start = MLPRegressor(4, "tanh", alpha=2, scaling=None, max_iter=1, tol=0).fit(X, Y)
    theta, mean, square = start.parameters_, 0, 0
    for step in range(1, 6):
        gradient = start.cost_and_gradient(X, Y, theta)[1]
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        theta -= 0.02 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    start.set_params(warm_start=True, learning_rate=0.02, batch_size=400, max_iter=5).fit(X, Y)
    assert_allclose(start.parameters_, theta, atol=1e-9)


def test_adam_is_the_same_however_often_it_returns_to_python(wave, monkeypatch):
    model = MLPRegressor(8, max_iter=5, batch_size=64, tol=0)
    whole = model.fit(*wave).parameters_
    monkeypatch.setattr(adam, "_WORK_PER_CALL", 1)
    assert_array_equal(model.fit(*wave).parameters_, whole)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a + 1e8,
        lambda a: (a * 1e12).astype(np.float32),
        lambda a: (a * 1e-12).astype(np.float32),
    ],
    ids=["offset", "1e12", "1e-12"],
)
def test_the_units_of_features_and_targets_do_not_matter(wave, solver, spoil):
    model = MLPRegressor(16, "tanh", alpha=0, solver=solver, max_iter=15, tol=0)
    clean = model.fit(*wave).score(*wave)
    X, Y = map(spoil, wave)
    assert model.fit(X, Y).score(X, Y.astype(float)) == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_sparse_rows_train_as_dense_ones(wave, solver):
    X, Y = wave[0] * (wave[0] > -1), wave[1]
    model = MLPRegressor(8, "tanh", solver=solver, max_iter=10, tol=0)
    dense = model.fit(X, Y).parameters_
    assert_allclose(model.fit(sparse.csc_array(X), Y).parameters_, dense, atol=1e-8)


def test_the_seed_decides_the_fit_and_the_thread_count_does_not():
    Y, X = datasets.make_swiss_roll(20_000, random_state=0)
    first, second, other = (
        MLPRegressor(solver="lbfgs", max_iter=3, tol=0, n_jobs=n_jobs, random_state=seed).fit(X, Y)
        for n_jobs, seed in ((1, 0), (3, 0), (1, 1))
    )
    assert_array_equal(first.parameters_, second.parameters_)
    assert not np.allclose(first.parameters_, other.parameters_)


def test_the_penalty_flattens_the_weights_and_spares_the_biases(wave):
    model = MLPRegressor(8, alpha=1e6, solver="lbfgs", scaling="std", tol=0).fit(
        wave[0], wave[1] + 50
    )
    assert max(np.abs(matrix).max() for matrix in model.coefs_) < 1e-3
    assert_allclose(model.predict([[0, 0]])[0], wave[1].mean(axis=0) + 50, atol=1e-2)


def test_a_small_target_is_learned_beside_a_large_one(wave):
    X, Y = wave[0], wave[0] * [1e3, 1]
    assert MLPRegressor(tol=0).fit(X, Y).score(X, Y) > 0.99


def test_several_labels_are_learned_at_once(wave):
    labels = (wave[0] > 0).astype(int)
    model = MLPClassifier(8, solver="lbfgs", tol=0, max_iter=50).fit(wave[0], labels)
    assert_array_equal(model.predict(wave[0]), labels)


@pytest.mark.parametrize("solver", ["gd", "adam"])
def test_diverging_rate_is_an_error_that_names_one_that_works(wave, solver):
    model = MLPRegressor(16, solver=solver, learning_rate=1e3, max_iter=20, tol=0)
    with pytest.raises(ValueError, match=r"learning_rate=\S+ works") as error:
        model.fit(*wave)
    named = float(str(error.value).split("learning_rate=")[2].split()[0])
    assert model.set_params(learning_rate=named).fit(*wave).score(*wave) > 0


def test_a_network_too_large_for_memory_is_refused(wave):
    with pytest.raises(MemoryError, match="fewer units"):
        MLPRegressor((10**6, 10**6)).fit(*wave)
