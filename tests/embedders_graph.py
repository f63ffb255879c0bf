"""The graph embedders' variants; each entry holds the fields of `embedders.Variant`."""

SETTINGS = {
    "Isomap": [{"recovers": 2}, {"parameters": {"n_landmarks": 100}, "recovers": 2}],
    "LocallyLinearEmbedding": [{"recovers": 1}],
    "SpectralEmbedding": [{"recovers": 1}, {"parameters": {"affinity": "heat"}, "recovers": 1}],
}
