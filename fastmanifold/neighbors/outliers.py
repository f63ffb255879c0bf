"""Groups of rows that hang on to the data only by edges far longer than the data's own.

Every row has k neighbours however far away it is, and such edges can join distant parts of a
manifold. An edge is long when it is several times the neighbourhood radius at the row it reaches,
and the median radius too. Rows of a thinly sampled region reach each other by edges that are not.
"""

import numpy as np

from fastmanifold.neighbors.graph import label_components
from fastmanifold.neighbors.index import Neighborhoods

# A group too small to fill its own lists is far beyond this many radii...
OUTLIER_RADII = 4.0
# ...and a larger one becomes a component of its own beyond this many.
DETACHED_RADII = 10.0


def find_strays(
    lists: Neighborhoods, k: int, min_island: int, exponent: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Which rows are far outliers, and which entries of `lists` to keep; None if all is well.

    A far group of `min_island` rows or more that is compact is an island, and is only cut loose.
    Distances grow as length to the power `exponent`.
    """
    radii, far = lists.radii, OUTLIER_RADII**exponent
    typical = np.median(radii)
    if radii.max() <= far * typical or typical == 0:
        return None
    stretch = lists.distances / np.maximum(radii, typical)[lists.indices]
    groups = label_components(*lists.where(stretch <= far)[:2])
    owners, sizes = lists.owners, np.bincount(groups)
    leaves = groups[owners] != groups[lists.indices]
    is_small = (sizes <= k)[groups[owners]]
    gap, width = np.full(len(sizes), np.inf), np.zeros(len(sizes))
    np.minimum.at(gap, groups[owners[is_small & leaves]], lists.distances[is_small & leaves])
    np.maximum.at(width, groups[owners[is_small & ~leaves]], lists.distances[is_small & ~leaves])
    is_island = (sizes >= min_island) & (far * width < gap)
    is_outlier = (np.isfinite(gap) & ~is_island)[groups]
    keep = ~is_outlier[owners] & ~is_outlier[lists.indices] & ~(is_small & leaves)
    pieces = label_components(*lists.where(keep & (stretch <= DETACHED_RADII**exponent))[:2])
    return is_outlier, keep & (pieces[owners] == pieces[lists.indices])
