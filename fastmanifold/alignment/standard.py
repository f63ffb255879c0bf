"""Standard LLE's constraint: a point is the weighted sum of its neighbours."""

import numpy as np

from fastmanifold.alignment.assembly import Constraints
from fastmanifold.alignment.weights import reconstruction_weights
from fastmanifold.neighbors.index import Neighborhoods, Space


def lle_constraints(space: Space, patches: Neighborhoods, reg: float) -> Constraints:
    """The rows of W - I. A point without neighbours is left to the patches that contain it."""
    constraints = Constraints.empty(patches, 1)
    weights = reconstruction_weights(space, space, patches, reg)
    own = np.where(patches.sizes > 0, -1.0, 0.0)
    constraints.coefficients[:, 0] = np.insert(weights, patches.indptr[:-1], own)
    return constraints
