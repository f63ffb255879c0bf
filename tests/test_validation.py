import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastmanifold import validation
from fastmanifold.validation import as_table


def jumbled(container=sparse.csr_matrix):
    """[[2, 0, 4], [0, 5, 0]], out of order and with a repeated entry."""
    return container(([1.0, 2, 3, 5], [2, 0, 2, 1], [0, 3, 4]), (2, 3))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize("reset", [True, False])
def test_sparse_rows_are_put_in_order_without_touching_the_callers(container, reset):
    X = jumbled(container)
    table = as_table(X, reset=reset)
    assert (table.data.tolist(), table.indices.tolist()) == ([2, 4, 5], [0, 2, 1])
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 3, 5], [2, 0, 2, 1])


def test_sparse_rows_are_copied_only_where_a_model_may_keep_them():
    X = sparse.csr_array(np.eye(3))
    assert not np.shares_memory(as_table(X).data, X.data)
    assert np.shares_memory(as_table(X, reset=False).data, X.data)


def test_read_only_sparse_rows_become_writable():
    X = sparse.csr_array(np.eye(3))
    X.indices.flags.writeable = False
    assert as_table(X, reset=False).indices.flags.writeable


def test_sparse_rows_are_refused_where_not_accepted():
    with pytest.raises(TypeError, match="dense data is required"):
        as_table(jumbled(), accept_sparse=False)


def test_a_sparse_matrix_of_zeros_is_finite():
    assert_array_equal(as_table(sparse.csr_array((2, 3))).toarray(), 0)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_first_bad_value_is_named_whichever_block_it_is_in(container, monkeypatch):
    monkeypatch.setattr(validation, "_SCAN_BLOCK", 7)
    X = np.ones((30, 4))
    X[11, 2], X[25, 0] = np.nan, np.inf
    with pytest.raises(ValueError, match="NaN at row 11, column 2"):
        as_table(container(X))
    with pytest.raises(ValueError, match="infinity at row 25, column 0"):
        as_table(container(X), allow_nan=True)
