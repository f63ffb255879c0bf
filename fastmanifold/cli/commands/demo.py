"""`fastmanifold demo`."""

import time
from argparse import Namespace

from fastmanifold import plot
from fastmanifold.cli.pictures import picture
from fastmanifold.cli.session import tell, working
from fastmanifold.datasets import make_swiss_roll
from fastmanifold.embedding.isomap import Isomap


def run(options: Namespace) -> None:
    """Unroll a Swiss roll with Isomap, and draw it before and after."""
    with working(options), picture(options.output, (12, 4.6)) as figure:
        X, truth = make_swiss_roll(options.rows)
        tell("Unrolling a Swiss roll. The first run compiles for a while; later ones do not.")
        start = time.perf_counter()
        embedding = Isomap().fit_transform(X)
        seconds = time.perf_counter() - start
        panels = figure.add_gridspec(1, 2, width_ratios=(2, 3))
        before = figure.add_subplot(panels[0], projection="3d", elev=12, azim=-72)
        after = figure.add_subplot(panels[1])
        for axes, points in ((before, X), (after, embedding)):
            plot.embedding(points, truth[:, 0], ax=axes, cmap="turbo", legend=False)
        before.set(title=f"{len(X):,} points on a Swiss roll", xlabel="", ylabel="", zlabel="")
        after.set(title="Unrolled by Isomap", xlabel="", ylabel="")
    tell(f"Unrolled {len(X):,} points in {seconds:.2f} s. The picture is in {options.output}.")
