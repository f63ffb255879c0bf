"""Unroll a Swiss roll three ways. Leaves unroll.png."""

import matplotlib.pyplot as plt

import fastmanifold as fm

X, truth = fm.datasets.make_swiss_roll(5000)
methods = {
    "Isomap": fm.Isomap(),
    "LTSA": fm.LocallyLinearEmbedding(method="ltsa"),
    "PCA, which cannot unroll": fm.PCA(2),
}

figure = plt.figure(figsize=(12, 3.2), layout="constrained")
roll = figure.add_subplot(1, 4, 1, projection="3d", title="The data")
fm.plot.embedding(X[:, [0, 2, 1]], truth[:, 0], ax=roll, legend=False).set_axis_off()
for position, (name, method) in enumerate(methods.items(), start=2):
    Y = method.fit_transform(X)
    title = f"{name}\ntrustworthiness {fm.trustworthiness(X, Y):.3f}"
    fm.plot.embedding(
        Y, truth[:, 0], ax=figure.add_subplot(1, 4, position, title=title), legend=False
    )
figure.savefig("unroll.png", dpi=80)
