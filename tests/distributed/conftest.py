import distributed
import pytest

from fastmanifold.distributed import cells


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two worker processes on loopback."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=2e9,
        local_directory=str(tmp_path_factory.mktemp("workers")),
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture
def small_cells(monkeypatch):
    """Cells of 200 rows, so that small inputs need many."""
    monkeypatch.setattr(cells, "MAX_CELL_ROWS", 200)
