"""Separate three signals that three microphones heard together. Leaves unmix.png."""

import matplotlib.pyplot as plt
import numpy as np

import fastmanifold as fm

time = np.linspace(0, 8, 2000)
sources = np.c_[np.sin(7 * time), np.sign(np.sin(3 * time)), 2 * (0.8 * time % 1) - 1]
heard = sources @ np.random.default_rng(0).uniform(0.3, 1, (3, 3))
separated = fm.FastICA().fit_transform(heard)

figure, columns = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
panels = {"Sources": sources, "Heard": heard, "Separated": separated}
for axes, (title, signals) in zip(columns, panels.items(), strict=True):
    axes.plot(time, signals / signals.std(axis=0) + [0, 6, 12])
    axes.set(title=title, xlabel="Seconds", yticks=[])
figure.savefig("unmix.png")
