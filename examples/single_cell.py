"""Embed a table of cells: `python single_cell.py cells.csv`. Leaves single_cell.png.

The table has a header, a first column of labels, and one column for each gene.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

import fastmanifold as fm

cells = pd.read_csv(sys.argv[1], index_col=0)
choice = fm.select_n_neighbors(fm.Isomap(), cells)
Y = fm.Isomap(n_neighbors=choice.n_neighbors).fit_transform(cells)
print(f"{len(cells)} cells of intrinsic dimension {fm.intrinsic_dimension(cells):.1f}")

figure, (chart, curve) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
fm.plot.embedding(Y, cells.index, ax=chart)
fm.plot.neighbor_curve(choice, ax=curve)
figure.savefig("single_cell.png")
