"""What every embedder promises, whatever its method."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmanifold import datasets
from fastmanifold.embedding.base import Embedder
from tests.embedders import any_embedder as embedder  # noqa: F401
from tests.embedders import variants
from tests.geometry import assert_close

X, _ = datasets.make_s_curve(300, noise=0.01)
NEW, _ = datasets.make_s_curve(20, noise=0.01, random_state=1)
VARIANTS = {repr(variant()): variant for variant in variants(Embedder)}


@parametrize_with_checks(
    [variant() for variant in VARIANTS.values()],
    expected_failed_checks=lambda model: VARIANTS[repr(model)].exempt,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_training_rows_come_back_as_the_embedding(embedder):
    model = embedder.fit(X)
    assert_close(model.transform(X), model.embedding_, 1e-9)


def test_a_batch_equals_its_rows_one_by_one(embedder):
    model = embedder.fit(X)
    assert_close(np.vstack([model.transform(row[None]) for row in NEW]), model.transform(NEW), 1e-9)


def test_the_result_is_the_same_on_every_run_and_thread_count(embedder):
    assert_close(embedder.fit(X, n_jobs=3).embedding_, embedder.fit(X, n_jobs=1).embedding_, 1e-9)


def test_float32_gives_the_same_axes_and_signs(embedder):
    assert_close(embedder.fit(X.astype(np.float32)).embedding_, embedder.fit(X).embedding_, 1e-2)


def test_lists_and_any_memory_layout_give_the_same_result(embedder):
    expected = embedder.fit(X).embedding_
    for table in (
        X.tolist(),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f8"),
    ):
        assert_close(embedder.fit(table).embedding_, expected, 1e-9)


def test_the_callers_array_is_neither_changed_nor_depended_on(embedder):
    own = X.copy()
    model = embedder.fit(own)
    placed = model.transform(NEW)
    restored = model.inverse_transform(placed)
    np.testing.assert_array_equal(own, X)
    own[:] = 0
    np.testing.assert_array_equal(model.transform(NEW), placed)
    np.testing.assert_array_equal(model.inverse_transform(placed), restored)


def test_a_pickled_model_maps_the_same_both_ways(embedder):
    model = embedder.fit(X)
    copy, placed = pickle.loads(pickle.dumps(model)), model.transform(NEW)
    assert_close(copy.transform(NEW), placed, 1e-12)
    assert_close(copy.inverse_transform(placed), model.inverse_transform(placed), 1e-12)


def test_data_frames_keep_their_names_and_index(embedder):
    frame = pd.DataFrame(X, columns=list("xyz"), index=np.arange(len(X)) + 100)
    model = embedder.fit(frame).set_output(transform="pandas")
    placed = model.transform(frame)
    assert list(model.feature_names_in_) == list("xyz")
    assert list(placed.columns) == list(model.get_feature_names_out())
    assert placed.index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list("zyx")])


def test_interpolation_takes_rows_data_points_or_coordinates(embedder):
    model = embedder.fit(X)
    ends = model.embedding_[[3, 7]]
    line = model.interpolate(*ends, 5)
    assert line.shape == (5, 3)
    assert_close(line[[0, -1]], model.inverse_transform(ends), 1e-9)
    assert_close(model.interpolate(3, 7, 5), line, 1e-9)
    if ends.shape[1] != 3:
        assert_close(model.interpolate(X[3], X[7], 5), line, 1e-6)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named_by_row_and_column(embedder, value, word):
    broken = X.copy()
    broken[17, 2] = value
    with pytest.raises(ValueError, match=f"{word} at row 17, column 2"):
        embedder.fit(broken)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_too_few_rows_are_refused(embedder, n_rows):
    with pytest.raises(ValueError, match=f"{n_rows} sample"):
        embedder.fit(X[:n_rows])


def test_a_failed_fit_leaves_the_earlier_one_usable(embedder):
    model = embedder.fit(X)
    placed = model.transform(NEW)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((30, 5), np.inf), np.arange(30) % 2)
    np.testing.assert_array_equal(model.transform(NEW), placed)


def test_misuse_of_the_maps_is_named(embedder):
    with pytest.raises(NotFittedError):
        embedder().inverse_transform(X)
    with pytest.raises(ValueError, match="7 columns, but the embedding has"):
        embedder.fit(X).inverse_transform(np.zeros((1, 7)))
