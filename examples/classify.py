"""Classify on an embedding, in a pipeline. Leaves classify.png."""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fastmanifold as fm

X, truth = fm.datasets.make_swiss_roll(3000, noise=0.3)
band = (truth[:, 0] + truth[:, 1]) // 35  # slanted stripes, which wind around each other in X
X_train, X_test, y_train, y_test = train_test_split(X, band.astype(int), random_state=0)

raw = fm.LogisticRegression().fit(X_train, y_train)
pipeline = make_pipeline(fm.Isomap(), fm.LogisticRegression()).fit(X_train, y_train)

figure, axes = plt.subplots(figsize=(9, 3.5), layout="constrained")
fm.plot.decision_boundary(pipeline[-1], pipeline[0].transform(X_test), y_test, ax=axes)
scores = [model.score(X_test, y_test) for model in (pipeline, raw)]
axes.set_title(
    "Held-out accuracy {:.1%} on the embedding, {:.1%} on the raw columns".format(*scores)
)
figure.savefig("classify.png")
