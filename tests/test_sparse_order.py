import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastmanifold as fm


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (fm.LinearRegression(), "predict"),
        (fm.LinearRegression(degree=2), "predict"),
        (fm.LogisticRegression(), "predict_proba"),
        (fm.KMeans(3), "transform"),
        (fm.KMeans(3), "predict"),
        (fm.FastICA(2), "transform"),
        (fm.PCA(2), "transform"),
        (fm.LinearDiscriminantAnalysis(), "predict_proba"),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_shuffled_and_repeated_entries_count_as_their_sum(model, method):
    rng = np.random.default_rng(0)
    columns, values = rng.integers(12, size=5 * 200, dtype=np.int32), rng.random(5 * 200)
    columns[::5] = 11  # a column that no row lacks
    X = sparse.csr_array(
        (values, columns, np.arange(201, dtype=np.int32) * 5), (200, 12), copy=True
    )
    answer = getattr(model.fit(X, rng.integers(3, size=200)), method)
    assert_allclose(answer(X), answer(X.toarray()), atol=1e-9)
    assert_array_equal(X.indices, columns)
    assert_array_equal(X.data, values)
