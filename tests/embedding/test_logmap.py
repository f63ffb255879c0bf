import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist

from fastmanifold import Logmap, datasets
from tests.geometry import assert_close

ROLL, TRUTH = datasets.make_swiss_roll(1500)


@given(seed=st.integers(0, 99), base=st.integers(0, 49), dimension=st.integers(1, 3))
def test_exact_flat_distances_are_recovered_exactly(seed, base, dimension):
    X = np.random.default_rng(seed).random((55, dimension))
    model = Logmap(radius=9, n_components=dimension, base_point=base, n_references=25).fit(X[:50])
    assert_close(pdist(model.transform(X)), pdist(X), 1e-4)
    assert not model.embedding_[base].any()
    assert model.base_point_ == base


def test_the_roll_unrolls_from_a_base_point_in_its_middle():
    model = Logmap().fit(ROLL)
    assert procrustes(TRUTH, model.embedding_)[2] < 0.002
    assert abs(TRUTH[model.base_point_, 0] - TRUTH[:, 0].mean()) < 15


def test_few_references_leave_the_graphs_noise_in_the_directions():
    few, many = (
        procrustes(TRUTH, Logmap(n_references=m).fit_transform(ROLL))[2] for m in (11, 200)
    )
    assert few > 3 * many


def test_a_cap_of_a_sphere_gives_its_azimuthal_equidistant_projection():
    rng = np.random.default_rng(0)
    polar, turn = np.arccos(np.r_[1, rng.uniform(-0.3, 1, 2999)]), rng.uniform(0, 2 * np.pi, 3000)
    around = np.c_[np.cos(turn), np.sin(turn)]
    embedding = Logmap(base_point=0).fit_transform(
        np.c_[around * np.sin(polar)[:, None], np.cos(polar)]
    )
    assert procrustes(around * polar[:, None], embedding)[2] < 0.003
    assert_close(np.linalg.norm(embedding, axis=1), polar, 0.08)


def test_a_copy_of_a_row_can_be_the_base_point():
    assert Logmap(base_point=1500).fit(np.vstack([ROLL, ROLL[7]])).base_point_ == 7


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"base_point": 1501}, "out of range"),
        ({"base_point": 1500}, "is an outlier"),
        ({"n_references": 5}, "n_references must be an integer of at least 6"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        Logmap(**parameters).fit(np.vstack([ROLL, [0, 500, 0]]))
