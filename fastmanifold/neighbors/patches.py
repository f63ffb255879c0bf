"""Gram matrices of neighbourhoods, for spaces that know only distances."""

import numpy as np

from fastmanifold.neighbors.index import Neighborhoods, Space


def squared_within_patches(
    space: Space, patches: Neighborhoods, to_centre: np.ndarray
) -> np.ndarray:
    """Squared distances as (queries, k + 1, k + 1) with the query first.

    `to_centre` has one squared distance per entry of `patches`. Padding sits on the query.
    """
    k = patches.largest
    present = np.arange(k) < patches.sizes[:, None]
    members, squared = np.zeros(present.shape, np.int64), np.zeros((len(present), k + 1, k + 1))
    members[present], squared[:, 0, 1:][present] = patches.indices, to_centre
    squared[:, 1:, 1:] = np.triu(np.broadcast_to(squared[:, 0, 1:, None], (len(present), k, k)), 1)
    query, a, b = np.nonzero(np.triu(present[:, :, None] & present[:, None, :], 1))
    squared[query, a + 1, b + 1] = space.squared_distances(members[query, a], members[query, b])
    return squared + squared.transpose(0, 2, 1)


def grams_about_centre(squared: np.ndarray) -> np.ndarray:
    """The law of cosines, applied to the result of `squared_within_patches`."""
    return (squared[:, 1:, :1] + squared[:, :1, 1:] - squared[:, 1:, 1:]) / 2
