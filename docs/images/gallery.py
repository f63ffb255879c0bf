"""Draws gallery.png: every method, with default settings, on every synthetic manifold.

Run it from anywhere with `python docs/images/gallery.py`; it needs the `plot` extra.
"""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import fastmanifold as fm
from fastmanifold import datasets

N_ROWS, N_CLASSES, N_COLOURS = 1500, 5, 48
MANIFOLDS = {
    "Swiss roll": datasets.make_swiss_roll(N_ROWS),
    "Roll with a hole": datasets.make_swiss_roll(N_ROWS, hole=True),
    "S-curve": datasets.make_s_curve(N_ROWS),
    "Fishbowl": datasets.make_fishbowl(N_ROWS),
    "Helix": datasets.make_helix(N_ROWS),
}
METHODS = {
    "Isomap": fm.Isomap(),
    "Conformal\nIsomap": fm.ConformalIsomap(),
    "Logmap": fm.Logmap(),
    "MVU": fm.MaximumVarianceUnfolding(),
    "LLE": fm.LocallyLinearEmbedding(),
    "Modified\nLLE": fm.LocallyLinearEmbedding(method="modified"),
    "Hessian\nLLE": fm.LocallyLinearEmbedding(method="hessian"),
    "LTSA": fm.LocallyLinearEmbedding(method="ltsa"),
    "Laplacian\neigenmaps": fm.SpectralEmbedding(),
    "Diffusion\nmap": fm.DiffusionMap(),
    "Supervised\nIsomap": fm.SupervisedIsomap(),
    "Supervised\nLLE": fm.SupervisedLLE(),
    "LDA": fm.LinearDiscriminantAnalysis(),
    "PCA": fm.PCA(),
    "LPP": fm.LocalityPreservingProjection(),
    "Kernel PCA\n(RBF)": fm.KernelPCA(kernel="rbf"),
    "Classical\nMDS": fm.ClassicalMDS(),
    "Stress\nMDS": fm.MDS(),
    "Principal\ncurve": fm.PrincipalCurve(),
    "SOM": fm.SelfOrganizingMap(),
    "GTM": fm.GenerativeTopographicMap(),
}


def picture(model, X, truth):
    """The embedding; or, if it has one axis, that axis against the first true coordinate."""
    if "n_components" in model.get_params():
        model.set_params(n_components=truth.shape[1])
    bands = truth[:, 0].argsort().argsort() * N_CLASSES // len(truth)
    Y = model.fit_transform(X, bands)
    return Y if Y.shape[1] == 2 else np.c_[truth[:, 0], Y]


def seen_from_aside(X):
    """A view of the points in space, and the order in which to draw them, farthest first."""
    turn = np.array([[0.95, 0.31, 0], [-0.1, 0.3, 0.95], [0.3, -0.9, 0.31]])
    turned = X @ turn.T
    return turned[:, :2], turned[:, 2].argsort()


def main():
    n_panels = (len(METHODS) + 1) // 2
    figure = Figure(figsize=(11.5, 0.95 * n_panels), dpi=100, layout="constrained")
    halves = [half.subplots(n_panels, len(MANIFOLDS)) for half in figure.subfigures(1, 2)]
    rows = np.concatenate(halves)
    for column, (title, (X, truth)) in enumerate(MANIFOLDS.items()):
        for half in halves:
            half[0, column].set_title(title, fontsize=8)
        view, order = seen_from_aside(X)
        pictures = [view, *(picture(model, X, truth) for model in METHODS.values())]
        for axes, points in zip(rows[:, column], pictures, strict=True):
            axes.scatter(*points[order].T, c=truth[order, 0], s=1.5, lw=0, cmap="turbo", aa=False)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_color("0.85")
    for axes, name in zip(rows[:, 0], ["The data", *METHODS], strict=True):
        axes.set_ylabel(name, rotation=0, ha="right", va="center", fontsize=8)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    palette = image.quantize(N_COLOURS, Image.Quantize.FASTOCTREE)
    palette.save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
