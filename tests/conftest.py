from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before threads are limited)
from hypothesis import settings
from threadpoolctl import threadpool_limits

# No deadline: an example's first run may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared_data():
    """The folder of reference data, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """Oracles and stages called directly would otherwise spin against other test processes."""
    with threadpool_limits(1, "blas"):
        yield
