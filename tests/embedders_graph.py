"""The graph embedders' variants; each entry holds the fields of `embedders.Variant`."""

_JOINED = dict.fromkeys(
    [
        "test_a_cloud_of_far_junk_does_not_distort_the_roll",
        "test_two_rolls_each_recover_and_do_not_overlap",
        "test_many_components_keep_their_order_without_overlap",
        "test_an_island_of_a_radius_graph_is_placed_or_kept",
    ],
    "all pieces are joined and embedded once",
)
_CUT = {"test_a_circle_comes_out_as_a_circle": "a loop is cut open opposite the base point"}

SETTINGS = {
    "Isomap": [{"recovers": 2}, {"parameters": {"n_landmarks": 100}, "recovers": 2}],
    "LocallyLinearEmbedding": [
        {"recovers": 1},
        *(
            {"parameters": {"method": name}, "recovers": 2}
            for name in ("modified", "hessian", "ltsa")
        ),
    ],
    "DiffusionMap": [{"recovers": 1}],
    "Logmap": [{"recovers": 2, "exempt": _CUT}],
    # The exact solver would take minutes over these tests; test_mvu.py covers it.
    "MaximumVarianceUnfolding": [{"parameters": {"solver": "reduced"}, "recovers": 2}],
    "ConformalIsomap": [{"recovers": 0}],
    "SupervisedIsomap": [{"recovers": 2, "exempt": _JOINED}],
    "SupervisedLLE": [{"recovers": 1, "exempt": _JOINED}],
    "SpectralEmbedding": [{"recovers": 1}, {"parameters": {"affinity": "heat"}, "recovers": 1}],
}
