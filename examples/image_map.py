"""Map handwritten digits, and walk from one to another. Leaves image_map.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import fastmanifold as fm

digits = load_digits(n_class=5)
model = fm.Isomap().fit(digits.data)

figure, (chart, strip) = plt.subplots(2, figsize=(8, 8), height_ratios=[7, 1], layout="constrained")
fm.plot.thumbnails(model.embedding_, digits.images, digits.target, ax=chart)
fm.plot.interpolation(model, 0, 4, shape=(8, 8), ax=strip)
figure.savefig("image_map.png")
