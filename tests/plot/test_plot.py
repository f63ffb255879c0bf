import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastmanifold
from fastmanifold import PCA, datasets, plot
from fastmanifold.quality.selection import NeighborChoice

X, TRUTH = datasets.make_s_curve(300)


@pytest.fixture
def ax():
    figure = Figure(layout="constrained")
    yield figure.add_subplot()
    figure.savefig(io.BytesIO())  # whatever was drawn must render


def colors_by_row(ax, points):
    dots = ax.collections[-1]
    order = np.argsort(dots.get_offsets()[:, 0])[np.argsort(np.argsort(points[:, 0]))]
    assert_array_equal(dots.get_offsets()[order], points)
    return dots.get_facecolors()[order, :3]


def test_each_row_has_its_labels_colour_and_labels_stay_text(ax):
    labels = np.array(["stage 10", "stage 2", "$\\oops$", "_hidden"])[np.arange(300) % 4]
    plot.embedding(TRUTH, labels, ax=ax, color_title="$\\oops$")
    legend = ax.get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    assert names == ["$\\oops$", "_hidden", "stage 2", "stage 10"]
    key = {name: mark.get_color() for name, mark in zip(names, legend.legend_handles, strict=True)}
    assert_allclose(colors_by_row(ax, TRUTH), [key[label] for label in labels])


def test_a_score_colours_its_rows_and_leaves_the_unscored_grey(ax):
    score = fastmanifold.trustworthiness(X, X[:, :2], sample_size=100)
    plot.embedding(X[:, :2], score, ax=ax)
    is_grey = np.ptp(colors_by_row(ax, X[:, :2]), axis=1) == 0
    assert_array_equal(is_grey, np.isnan(score.per_point))
    assert_allclose(ax.figure.axes[1].get_ylim(), np.nanquantile(score.per_point, [0, 1]))


def test_a_million_rows_become_pixels_in_the_right_places(ax):
    points = np.random.default_rng(0).random((10**6, 2))
    points = points[points.min(axis=1) < 0.5]
    plot.embedding(points, points[:, 0] > 0.5, ax=ax)
    image = np.asarray(ax.images[0].get_array())
    assert not ax.collections
    assert image[-50:, -50:, 3].max() == 0
    left, right = (mark.get_color() for mark in ax.get_legend().legend_handles)
    assert_allclose(np.median(image[-50:, :50, :3], axis=(0, 1)), left)
    assert_allclose(np.median(image[:50, -50:, :3], axis=(0, 1)), right)


@pytest.mark.parametrize(("width", "kind"), [(1, "rectilinear"), (2, "rectilinear"), (3, "3d")])
def test_new_axes_suit_the_embedding_of_a_fitted_model(width, kind):
    pyplot.switch_backend("agg")
    ax = plot.embedding(PCA(width).fit(X), TRUTH[:, 0])
    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)
    assert ax.name == kind


def test_thumbnails_show_their_own_rows_and_do_not_overlap(ax):
    images = np.repeat(TRUTH[:, :1], 12, axis=1)
    plot.thumbnails(TRUTH, images, shape=(4, 3), ax=ax)
    ax.figure.draw_without_rendering()
    boxes = ax.artists
    assert len(boxes) > 15
    shades = [box.offsetbox.get_data()[0, 0] for box in boxes]
    assert np.corrcoef(shades, [box.xy[0] for box in boxes])[0, 1] == pytest.approx(1)
    extents = [box.offsetbox.get_window_extent() for box in boxes]
    assert not any(a.fully_overlaps(b) for a, b in combinations(extents, 2))


def test_the_strip_walks_from_one_image_to_the_other(ax):
    images = np.linspace(0, 1, 20)[:, None] * np.arange(9)
    plot.interpolation(PCA(1).fit(images), 0, 19, 5, ax=ax)
    assert_allclose(
        [image.get_array()[2, 2] for image in ax.images], np.linspace(0, 1, 5), atol=1e-9
    )


def test_the_curves_show_their_values_and_the_choice(ax):
    elbow = fastmanifold.intrinsic_dimension(X, "elbow")
    curve, mark = plot.residual_variance_curve(elbow, ax=ax).lines
    assert_array_equal(curve.get_ydata(), elbow.curve)
    assert mark.get_xdata()[0] == 2
    choice = NeighborChoice(8, np.array([4, 8, 12]), np.array([0.2, 0.9, np.nan]), np.r_[3, 1, 1])
    ax.clear()
    _, split, mark = plot.neighbor_curve(choice, ax=ax).lines
    assert (split.get_xydata().tolist(), mark.get_xdata()[0]) == ([[4, 0.2]], 8)
    ax.clear()
    model = fastmanifold.LogisticRegression().fit(X, TRUTH[:, 0] > 0)
    assert_array_equal(plot.loss_curve(model, ax=ax).lines[0].get_ydata(), model.loss_curve_)


def test_a_maps_distances_lie_under_its_embedding(ax):
    som = fastmanifold.SelfOrganizingMap().fit(X)
    image = plot.distance_map(som, ax=ax).images[0]
    x, y = som.embedding_[0].round().astype(int)
    assert image.get_array()[y, x] == som.distance_map_[x, y]
    assert image.origin == "lower"


def test_each_region_is_a_pale_form_of_its_classes_colour(ax):
    frame, y = pd.DataFrame(TRUTH, columns=["$\\oops$", "up"]), np.where(TRUTH[:, 0] > 0, "b", "a")
    plot.decision_boundary(fastmanifold.LogisticRegression().fit(frame, y), frame, y, ax=ax)
    regions, dots = ax.images[0].get_array(), colors_by_row(ax, TRUTH)
    assert_allclose(regions[0, 0], 0.75 + 0.25 * dots[y == "a"][0])
    assert_allclose(regions[0, -1], 0.75 + 0.25 * dots[y == "b"][0])
    assert ax.get_ylabel() == "up"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plot.embedding(X, [1, 2], ax=ax), "each of 300 rows"),
        (lambda ax: plot.embedding(PCA(), ax=ax), "Fit it first"),
        (lambda ax: plot.thumbnails(TRUTH, X, ax=ax), "Pass shape"),
        (lambda ax: plot.residual_variance_curve(2.0, ax=ax), "no curve"),
        (lambda ax: plot.loss_curve(PCA(), ax=ax), "no loss_curve_"),
        (lambda ax: plot.distance_map(PCA(), ax=ax), "no distance_map_"),
        (lambda ax: plot.decision_boundary(None, X, ax=ax), "drawn over 2"),
    ],
)
def test_bad_input_is_named(ax, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ax)
