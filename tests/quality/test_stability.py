import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist

from fastmanifold import PCA, Isomap, LinearDiscriminantAnalysis, datasets, stability
from fastmanifold.quality.stability import _movements


def test_movements_average_to_the_procrustes_disparity():
    a, b = np.random.default_rng(0).normal(size=(2, 30, 3))
    assert _movements(a, a + b).mean() == pytest.approx(procrustes(a, a + b)[2])


def test_real_structure_holds_still_and_noise_does_not():
    X, _ = datasets.make_swiss_roll(1500)
    noise = np.random.default_rng(0).normal(size=(300, 30))
    estimator = Isomap(n_neighbors=8)
    assert stability(estimator, X) < 0.01
    shaky = stability(estimator, noise)
    assert shaky > 0.3
    assert 0 < shaky.standard_error < 0.2
    assert np.nanmean(shaky.per_point) == pytest.approx(shaky, rel=0.1)
    assert not hasattr(estimator, "embedding_")


def test_distances_and_labels_are_subsampled_with_their_rows():
    X, truth = datasets.make_s_curve(300)
    given = stability(Isomap(metric="precomputed"), cdist(X, X))
    assert given == pytest.approx(stability(Isomap(), X), rel=1e-3)
    assert stability(LinearDiscriminantAnalysis(), X, truth[:, 1] > 1) < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 1}, "below 1"),
        ({"fraction": 0.1}, "share fewer"),
        ({"n_subsamples": 2}, "at least 3"),
        ({"y": [0, 1]}, "y has 2"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        stability(PCA(2), datasets.make_s_curve(50)[0], **options)
