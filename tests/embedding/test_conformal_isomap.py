import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import procrustes
from sklearn.neighbors import kneighbors_graph

from fastmanifold import ConformalIsomap, Isomap, datasets
from tests.geometry import assert_close

BOWL, DISC = datasets.make_fishbowl(1500)


@pytest.mark.parametrize("parameters", [{}, {"n_landmarks": 100}, {"radius": 0.3}], ids=str)
def test_the_fishbowl_flattens_where_isomap_leaves_it_bent(parameters):
    model = ConformalIsomap(**parameters).fit(BOWL)
    new, truth = datasets.make_fishbowl(300, random_state=1)
    both = np.vstack([model.embedding_, model.transform(new)])
    assert procrustes(np.vstack([DISC, truth]), both)[2] < 0.01
    assert procrustes(DISC, Isomap(**parameters).fit_transform(BOWL))[2] > 0.1


def test_edges_are_divided_by_the_mean_distances_at_their_ends():
    listed = sparse.csr_array(kneighbors_graph(BOWL[:150], 8, mode="distance"))
    scales = sparse.diags_array((listed.sum(axis=1) / 8) ** -0.5)
    expected = shortest_path(scales @ listed @ scales, directed=False)
    assert_close(ConformalIsomap(n_neighbors=8).fit(BOWL[:150]).dist_matrix_, expected)
