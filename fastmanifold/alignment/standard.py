"""Standard LLE's constraint: a point is the weighted sum of its neighbours."""

import numpy as np

from fastmanifold.alignment.assembly import Constraints, lead_each
from fastmanifold.alignment.weights import reconstruction_weights
from fastmanifold.neighbors.index import Neighborhoods, Space


def lle_constraints(space: Space, patches: Neighborhoods, reg: float) -> Constraints:
    """The rows of W - I. A point without neighbours is left to the patches that contain it."""
    constraints = Constraints.empty(patches, 1)
    weights = reconstruction_weights(space, space, patches, reg)
    own = np.where(patches.sizes > 0, -1.0, 0.0)
    lead_each(patches.indptr, own, weights, constraints.coefficients.ravel())
    return constraints
