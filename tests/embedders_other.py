"""The other embedders' variants; each entry holds the fields of `embedders.Variant`."""

_HAS_AN_ORIGIN = {"test_a_large_offset_changes_nothing": "the kernel depends on the origin"}

SETTINGS = {
    "PCA": [{"parameters": {"n_components": 2}}],
    "LinearDiscriminantAnalysis": [{}],
    "KernelPCA": [
        {"parameters": {"n_components": 2}},
        {"parameters": {"n_components": 2, "kernel": "rbf"}},
        {
            "parameters": {"n_components": 2, "kernel": "poly", "n_landmarks": 25},
            "exempt": _HAS_AN_ORIGIN,
        },
    ],
    "ClassicalMDS": [{}, {"parameters": {"metric": "manhattan"}}],
    "MDS": [{}, {"parameters": {"stress": "sammon", "metric": "manhattan"}}],
    "PrincipalCurve": [{}, {"parameters": {"method": "mixture", "closed": True}}],
    "SelfOrganizingMap": [{"parameters": {"grid_size": 6}}],
    "GenerativeTopographicMap": [{"parameters": {"grid_size": 8}}],
}
