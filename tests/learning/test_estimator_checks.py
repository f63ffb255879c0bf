import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastmanifold import (
    FastICA,
    KMeans,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        FastICA(),
        KMeans(),
        LinearRegression(),
        LinearRegression(solver="gd", alpha=0.1),
        LogisticRegression(),
        LogisticRegression(solver="cg", multi_class="ovr"),
        MLPClassifier(),
        MLPRegressor(),
    ]
)
def test_estimator_follows_the_protocol(estimator, check):
    check(estimator)
