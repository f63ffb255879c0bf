"""The other embedders' variants; each entry holds the fields of `embedders.Variant`."""

SETTINGS = {
    "KernelPCA": [
        {"parameters": {"n_components": 2}},
        {"parameters": {"n_components": 2, "kernel": "rbf"}},
        {"parameters": {"n_components": 2, "kernel": "poly", "n_landmarks": 25}},
    ],
    "ClassicalMDS": [{}, {"parameters": {"metric": "manhattan"}}],
    "MDS": [{}, {"parameters": {"stress": "sammon", "metric": "manhattan"}}],
}
