import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.datasets import load_digits

from fastmanifold import Isomap, datasets
from fastmanifold.embedding import isomap
from fastmanifold.geodesic import paths
from fastmanifold.runtime import memory
from tests.geometry import affine_r2, assert_close

ROLL, TRUTH = datasets.make_swiss_roll(1500)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 12},
        {"n_neighbors": 10, "path_method": "D", "metric": "manhattan"},
        {"n_neighbors": 10, "path_method": "FW", "n_components": 3},
        {"n_neighbors": None, "radius": 0.7},
    ],
    ids=str,
)
def test_isomap_agrees_with_scikit_learn(parameters):
    X, new = datasets.make_s_curve(500)[0], datasets.make_s_curve(50, random_state=1)[0]
    ours, theirs = Isomap(**parameters).fit(X), manifold.Isomap(**parameters).fit(X)
    signs = np.sign((ours.embedding_ * theirs.embedding_).sum(axis=0))
    assert_close(ours.embedding_ * signs, theirs.embedding_, 1e-5)
    assert_close(ours.transform(new) * signs, theirs.transform(new), 1e-5)
    assert_close(ours.dist_matrix_, theirs.dist_matrix_)
    assert ours.reconstruction_error() == pytest.approx(theirs.reconstruction_error(), rel=1e-4)


def test_the_faces_give_the_published_figures_and_interpolation_turns_the_head(shared_data):
    faces = np.load(shared_data / "isomap_faces.npz")
    models = [Isomap(n_neighbors=6, n_components=d).fit(faces["X"]) for d in range(1, 6)]
    variances = [model.residual_variance_ for model in models]
    np.testing.assert_allclose(variances, [0.2009, 0.0868, 0.0260, 0.0216, 0.0165], atol=6e-5)
    model, poses = models[2], [faces[name] for name in ("pan", "tilt", "light")]
    matches = [
        abs(np.corrcoef(*pair)[0, 1]) for pair in zip(model.embedding_.T, poses, strict=True)
    ]
    np.testing.assert_allclose(matches, [0.988, 0.907, 0.926], atol=6e-4)
    assert not model.outlier_mask_.any()
    left, right = np.quantile(model.embedding_[:, 0], [0.1, 0.9])
    frames = model.interpolate([left, 0, 0], [right, 0, 0], 6)
    pans = [poses[0][np.linalg.norm(faces["X"] - frame, axis=1).argmin()] for frame in frames]
    assert abs(np.sign(np.diff(pans)).sum()) == 5
    assert np.ptp(pans) > 2


@pytest.mark.parametrize(("k", "is_in_order"), [(2, True), (3, True), (4, False)])
def test_the_teapots_form_a_circle_in_order(shared_data, k, is_in_order):
    model = Isomap(n_neighbors=k).fit(np.load(shared_data / "teapots.npz")["X"])
    points = model.embedding_ @ [1, 1j]
    assert (abs(np.sign(np.angle(np.roll(points, 1) / points)).sum()) == 100) == is_in_order
    assert not model.outlier_mask_.any()


def test_the_qpcr_stages_lie_along_the_second_axis(shared_data):
    table = np.loadtxt(shared_data / "guo_qpcr.csv", str, delimiter=",", skiprows=1)
    model = Isomap(n_neighbors=10).fit(table[:, 1:].astype(float))
    stages = [int(label.split()[0]) for label in table[:, 0]]
    matches = [abs(spearmanr(axis, stages)[0]) for axis in model.embedding_.T]
    np.testing.assert_allclose(matches, [0.172, 0.824], atol=6e-4)
    assert not model.outlier_mask_.any()


def test_five_landmarks_recover_every_planar_distance():
    points = np.random.default_rng(0).random((60, 2))
    embedding = Isomap(n_neighbors=59, n_landmarks=5).fit_transform(points)
    np.testing.assert_allclose(pdist(embedding), pdist(points), atol=1e-5)


@pytest.mark.parametrize(
    ("X", "floor"), [(ROLL, 0.999), (load_digits().data, 0.97)], ids=["roll", "digits"]
)
def test_automatic_landmarks_stay_close_to_the_exact_embedding(X, floor, monkeypatch):
    exact = Isomap().fit(X)
    monkeypatch.setattr(isomap, "EXACT_ROWS", 1000)
    rough = Isomap().fit(X)
    assert (exact.n_landmarks_, rough.n_landmarks_) == (None, 256)
    assert np.corrcoef(pdist(rough.embedding_), pdist(exact.embedding_))[0, 1] > floor
    assert rough.residual_variance_ == pytest.approx(exact.residual_variance_, rel=0.2)
    assert not hasattr(rough, "dist_matrix_")


def test_exact_isomap_takes_five_bytes_per_pair_or_is_refused_beforehand(monkeypatch):
    X = datasets.make_swiss_roll(4000)[0]
    Isomap().fit(ROLL)
    tracemalloc.start()
    Isomap().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 4000**2
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"40\.00 GB .* n_landmarks=256"):
        Isomap(n_landmarks=None).fit(datasets.make_swiss_roll(100_000)[0])


def test_the_negative_share_tells_a_curved_surface_from_a_flat_one():
    flat, bowl = Isomap().fit(ROLL), Isomap().fit(datasets.make_fishbowl(1500)[0])
    assert 0 < flat.negative_share_ < bowl.negative_share_ < 0.5


def test_mutual_edges_are_a_subset():
    either, mutual = (Isomap(symmetrize=rule).fit(ROLL) for rule in ("either", "mutual"))
    assert (mutual.dist_matrix_ >= either.dist_matrix_ * (1 - 1e-6)).all()
    assert not np.allclose(mutual.dist_matrix_, either.dist_matrix_)
    assert np.isfinite(mutual.embedding_).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_roll_unrolls_only_with_its_shortcuts_pruned(seed):
    X, truth = datasets.make_swiss_roll(1800, noise=0.8, random_state=seed)
    plain, pruned = (Isomap(prune_shortcuts=flag).fit(X[:1500]) for flag in (False, True))
    assert affine_r2(plain.embedding_, truth[:1500]).min() < 0.7
    assert affine_r2(pruned.embedding_, truth[:1500]).min() > 0.93
    assert affine_r2(pruned.transform(X[1500:]), truth[1500:]).min() > 0.9
    assert plain.n_pruned_edges_ == 0 < pruned.n_pruned_edges_


def test_a_large_graph_loses_the_same_shortcuts_by_elimination_as_by_sweeps(monkeypatch):
    X = datasets.make_swiss_roll(25_000, noise=0.7)[0]
    eliminated = Isomap(n_landmarks=32).fit(X)
    monkeypatch.setattr(paths, "_MIN_ELIMINATED", np.inf)
    swept = Isomap(n_landmarks=32).fit(X)
    assert eliminated.n_pruned_edges_ == swept.n_pruned_edges_ > 0
    np.testing.assert_allclose(eliminated.embedding_, swept.embedding_, atol=1e-2)


@pytest.mark.parametrize("k", [6, 12])
def test_pruning_tears_no_closed_or_real_manifold(k):
    rng = np.random.default_rng(0)
    angle, height, ball = (
        rng.uniform(0, 2 * np.pi, 1000),
        rng.random(1000),
        rng.normal(size=(1000, 3)),
    )
    ring, sphere = np.c_[np.cos(angle), np.sin(angle)], ball / np.linalg.norm(ball, axis=1)[:, None]
    shapes = [ring, np.c_[ring, height], np.c_[ring, 9 * height], sphere, ball, load_digits().data]
    assert [Isomap(n_neighbors=k).fit(X).n_pruned_edges_ for X in shapes] == [0] * len(shapes)
