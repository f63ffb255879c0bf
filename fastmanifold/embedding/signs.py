"""The rule that fixes the sign of each axis."""

import numpy as np

# Below this skewness, rounding or a few rows could decide the sign.
_CLEAR_SKEW = 1e-3


def axis_signs(coordinates: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """+1 or -1 per column, such that its longer tail is positive.

    For a symmetric column, the first row that is well away from the middle is made positive.
    `rows` gives the row numbers, if the coordinates are in another order.
    """
    signs = np.ones(coordinates.shape[1])
    for axis, column in enumerate(coordinates.T):
        centred = column - column.mean()
        centred /= np.abs(centred).max() or 1
        squared = centred * centred
        lean = squared @ centred
        if abs(lean) <= _CLEAR_SKEW * (squared @ np.abs(centred)):
            remote = np.flatnonzero(squared > 0.137)  # no regular grid has a point at this level
            lean = (
                centred[remote[0 if rows is None else rows[remote].argmin()]] if len(remote) else 1
            )
        signs[axis] = -1 if lean < 0 else 1
    return signs
