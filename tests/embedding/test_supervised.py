import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.pipeline import make_pipeline

from fastmanifold import Isomap, LocallyLinearEmbedding, SupervisedIsomap, SupervisedLLE
from fastmanifold.neighbors.dense import DensePoints
from fastmanifold.neighbors.metrics import EUCLIDEAN
from fastmanifold.neighbors.supervision import ClassNeighbors, labelled_survey
from fastmanifold.neighbors.survey import GraphRule
from tests.geometry import assert_close

both_methods = pytest.mark.parametrize("method", [SupervisedIsomap, SupervisedLLE])
X = np.random.default_rng(0).random((150, 3))
Y = (3 * X[:, 0]).astype(int)


def isomap_rule(alpha, beta):
    return lambda r, between: np.where(
        between, np.exp(r**2 / beta / 2) - alpha, np.sqrt(1 - np.exp(-(r**2) / beta))
    )


@given(
    seed=st.integers(0, 99),
    n_classes=st.sampled_from([1, 2, 5, 20]),
    rule=st.sampled_from(
        [isomap_rule(0, 0.5), isomap_rule(0.95, 0.1), lambda r, between: r + 0.1 * between]
    ),
)
def test_neighbours_are_the_least_dissimilar_of_all_rows(seed, n_classes, rule):
    rng = np.random.default_rng(seed)
    labels = np.unique(
        (n_classes * X[:, 0] + rng.random(150)).astype(int) % n_classes, return_inverse=True
    )[1]
    piece = labelled_survey(DensePoints(X, EUCLIDEAN), labels, GraphRule(8), rng).pieces[0]
    points, labels = X[piece.space.rows], labels[piece.space.rows]
    values = rule(cdist(points, points), labels[:, None] != labels) + np.diag(np.full(150, np.inf))
    lists = ClassNeighbors(piece, labels, 8, rng).least_dissimilar(rule)
    np.testing.assert_array_equal(lists.indices, values.argsort(axis=1)[:, :8].ravel())
    np.testing.assert_allclose(lists.distances, cdist(points, points)[lists.owners, lists.indices])


@pytest.mark.parametrize("gap", [0, 2], ids=["touching", "far apart"])
def test_classes_keep_to_themselves_but_for_their_shortest_edges(gap):
    rows = X + gap * Y[:, None] * [1, 0, 0]
    model, distances = SupervisedIsomap(n_neighbors=8, beta=9.0).fit(rows, Y), cdist(rows, rows)
    differs = Y[:, None] != Y
    is_edge = (distances + 99 * differs).argsort(axis=1).argsort(axis=1) <= 8
    for label in (0, 1):
        across = np.where((Y[:, None] == label) & (label + 1 == Y), distances, np.inf)
        is_edge |= across == across.min()
    expected = shortest_path(is_edge * isomap_rule(0, 9)(distances, differs), directed=False)
    assert_close(model.dist_matrix_, expected)


def test_beta_is_the_mean_squared_distance():
    assert SupervisedIsomap().fit(X[:100], Y[:100]).beta_ == pytest.approx(
        pdist(X[:100], "sqeuclidean").mean()
    )


def test_lle_without_a_penalty_is_ordinary_lle():
    assert_close(
        SupervisedLLE(alpha=0).fit_transform(X, Y), LocallyLinearEmbedding().fit_transform(X)
    )


def test_lle_with_the_full_penalty_separates_classes_that_are_mixed_at_random():
    labels = np.arange(150) % 3
    embedding = SupervisedLLE().fit_transform(X, labels)
    assert KNeighborsClassifier(5).fit(embedding, labels).score(embedding, labels) > 0.9


@pytest.mark.parametrize(
    ("method", "unsupervised"),
    [(SupervisedIsomap, Isomap), (SupervisedLLE, LocallyLinearEmbedding)],
)
def test_held_out_digits_are_classified_better_than_without_labels(method, unsupervised):
    digits, folds = load_digits(return_X_y=True), StratifiedKFold(5, shuffle=True, random_state=0)
    with_labels, without = (
        cross_val_score(make_pipeline(kind(), KNeighborsClassifier(5)), *digits, cv=folds).mean()
        for kind in (method, unsupervised)
    )
    assert with_labels > max(0.88, without + 0.03)


@both_methods
@pytest.mark.parametrize("graph", [{}, {"radius": 0.35}], ids=str)
def test_equal_rows_merge_only_if_their_labels_agree(method, graph):
    own, other = Y[0], (Y[0] + 1) % 3
    model = method(**graph).fit(np.vstack([X, X[[0, 0, 0]]]), np.r_[Y, own, other, other])
    first, copy, twin, twins_copy = model.embedding_[[0, 150, 151, 152]]
    np.testing.assert_array_equal([copy, twins_copy], [first, twin])
    assert not np.array_equal(twin, first)


@both_methods
def test_a_far_class_of_one_row_is_not_dropped(method):
    model = method().fit(np.vstack([X, [9, 9, 9]]), [*map(str, Y), "lonely"])
    assert not model.outlier_mask_.any()
    assert model.n_connected_components_ == 1
    assert model.classes_.tolist() == ["0", "1", "2", "lonely"]
    assert np.isfinite(model.embedding_).all()


@both_methods
def test_a_distance_matrix_equals_its_points(method):
    given_distances = method(metric="precomputed").fit_transform(cdist(X, X), Y)
    assert_close(given_distances, method().fit_transform(X, Y), 1e-4)


@both_methods
def test_bad_input_names_the_cause(method):
    apart = kneighbors_graph(X + 9 * Y[:, None], 12, mode="distance")
    for model, data, message in [
        (method(), (X, None), "requires y"),
        (method(), (X, Y[:9]), "inconsistent numbers"),
        (method(), (X, X[:, 0]), "continuous"),
        (method(alpha=1.5), (X, Y), "alpha must be"),
        (method(metric="precomputed"), (apart, Y), "cannot be joined"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*data)
