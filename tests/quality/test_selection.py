import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastmanifold import PCA, Isomap, LocallyLinearEmbedding, datasets, select_n_neighbors
from fastmanifold.neighbors import reuse


def recovery(estimator, k, X, truth):
    """The lower R² of the true coordinates under an affine map of the embedding."""
    design = np.c_[estimator.set_params(n_neighbors=k).fit_transform(X), np.ones(len(X))]
    missed = truth - design @ np.linalg.lstsq(design, truth)[0]
    return (1 - missed.var(axis=0) / truth.var(axis=0)).min()


@pytest.mark.parametrize(
    ("estimator", "n", "noise", "seed"),
    [
        (Isomap(), 500, 0, 0),
        (Isomap(), 1200, 0.7, 1),
        (Isomap(prune_shortcuts=False), 500, 0, 1),
        (Isomap(prune_shortcuts=False), 1200, 0.4, 1),
        (Isomap(prune_shortcuts=False), 1200, 0, 1),
        (LocallyLinearEmbedding(method="ltsa"), 500, 0, 2),
        (LocallyLinearEmbedding(method="ltsa"), 1200, 0, 1),
    ],
    ids=str,
)
def test_the_choice_unrolls_as_well_as_any_count(estimator, n, noise, seed):
    X, truth = datasets.make_swiss_roll(n, noise=noise, random_state=seed)
    choice = select_n_neighbors(estimator, X)
    recoveries = {k: recovery(estimator, k, X, truth) for k in choice.candidates}
    assert min(recoveries.values()) < 0.5 < 0.95 < max(recoveries.values()), "nothing to choose"
    assert recoveries[choice.n_neighbors] > max(recoveries.values()) - 0.05


def test_one_search_serves_the_whole_scan(monkeypatch):
    searches, find_nearest = [], reuse.find_nearest

    def counted(index, queries, k):
        searches.append(k)
        return find_nearest(index, queries, k)

    monkeypatch.setattr(reuse, "find_nearest", counted)
    estimator = Isomap()
    select_n_neighbors(estimator, datasets.make_s_curve(400)[0], candidates=[12, 8, 20])
    assert searches == [20]
    assert estimator.n_neighbors == "auto"


def test_a_shared_search_gives_each_fit_its_own_result():
    X = datasets.make_s_curve(400)[0]
    jobs = [(X, 6), (X, 10), (X[::-1], 10), (X, 14)]
    alone = [Isomap(n_neighbors=k, n_landmarks=20).fit_transform(rows) for rows, k in jobs]
    with reuse.sharing_searches(12):
        for (rows, k), expected in zip(jobs, alone, strict=True):
            assert_array_equal(Isomap(n_neighbors=k, n_landmarks=20).fit_transform(rows), expected)


def test_counts_that_the_method_refuses_score_nan_and_components_are_counted():
    X = datasets.make_s_curve(200)[0]
    estimator = LocallyLinearEmbedding(method="hessian")
    choice = select_n_neighbors(estimator, np.vstack([X, X + 50]), candidates=[3, 10, 1000])
    assert choice.n_neighbors == 10
    assert np.isnan(choice.scores).tolist() == [True, False, True]
    assert choice.n_connected_components[1] == 2


@pytest.mark.parametrize(
    ("estimator", "candidates", "message"),
    [
        (PCA(), None, "no n_neighbors"),
        (Isomap(), [], "empty"),
        (Isomap(), [100], "too many"),
        (Isomap(path_method="?"), None, "path_method"),
    ],
)
def test_bad_input_is_named(estimator, candidates, message):
    with pytest.raises(ValueError, match=message):
        select_n_neighbors(estimator, datasets.make_s_curve(50)[0], candidates=candidates)
