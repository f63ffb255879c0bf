import io

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr

import fastmanifold as fm
from fastmanifold.cli.main import main
from fastmanifold.distributed.sampling import sample_rows
from tests.distributed.arrays import rotated_roll, uneven
from tests.geometry import assert_close

X = rotated_roll(900, 12)[0]
FRAME = (
    pd.DataFrame(X).add_prefix("x").assign(name=[f"p{i}" for i in range(900)], part=X[:, 0] // 5)
)


@pytest.fixture
def run(cluster, tmp_path, monkeypatch, capsys):
    """Runs `embed` in a folder that holds in.zarr, and Parquet files in parts."""
    monkeypatch.chdir(tmp_path)
    zarr.create_array("in.zarr", data=X, chunks=(250, 5))
    (tmp_path / "parts").mkdir()
    for number, start, stop in [(2, 0, 500), (3, 0, 0), (9, 500, 530), (10, 530, 900)]:
        part = FRAME[start:stop]
        part[part.columns[:: -1 if number == 9 else 1]].to_parquet(f"parts/part.{number}.parquet")

    def run(line, status=0):
        assert main(["embed", *line.split(), "--scheduler", cluster.scheduler_address]) == status
        assert not list(tmp_path.glob(".fastmanifold*"))
        return capsys.readouterr().err

    return run


def test_zarr_in_gives_zarr_out(run):
    assert "900, from 12 features to 2" in run("in.zarr -o out.zarr -m lle")
    assert_close(zarr.open("out.zarr")[:], fm.LocallyLinearEmbedding().fit_transform(X), 1e-5)


def test_each_parquet_file_gives_one_with_its_labels(run):
    assert "kept as labels: 'name'" in run("parts -o out --label part")
    found = pd.concat(pd.read_parquet(f"out/part.{number}.parquet") for number in (2, 9, 10))
    assert found.columns.tolist() == ["name", "part", "isomap0", "isomap1"]
    assert found["name"].tolist() == FRAME["name"].tolist()
    assert_close(found[["isomap0", "isomap1"]].to_numpy(), fm.Isomap().fit_transform(X), 1e-5)


def test_a_sampled_fit_places_all_rows_and_can_be_saved(run):
    run("in.zarr -o out --sample 600 --save-model map.fmf")
    expected = fm.Isomap().fit(sample_rows(da.from_array(X), 600)).transform(X)
    assert_close(pd.read_parquet("out").to_numpy(), expected)
    assert_close(fm.load("map.fmf").transform(X), expected)


def test_pca_is_saved_with_its_feature_names_and_without_its_embedding(run):
    assert "only the coordinates" in run("parts -o o.zarr --label part -m pca -d 2 --save-model m")
    assert_close(zarr.open("o.zarr")[:], fm.PCA(2).fit_transform(X))
    assert_close(fm.load("m").transform(FRAME.iloc[:, :12]), fm.PCA(2).fit_transform(X))
    assert fm.load("m").embedding_.shape == (0, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in.zarr -o out.csv", "the output is a folder"),
        ("in.zarr -o parts", "exists already"),
        ("missing -o out", "does not exist"),
        ("in.zarr -o out -m mds", "Pass --sample N"),
        ("in.zarr -o out -m lda", "neither classes"),
        ("in.zarr -o out --save-model m", "cannot be saved"),
        ("in.zarr -o out --plot p.png", "--plot cannot"),
        ("in.zarr -o out --label 0", "Every column"),
    ],
)
def test_what_cannot_work_is_refused_and_writes_nothing(run, tmp_path, line, message):
    assert message in run(line, 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.zarr", "parts"]


def test_a_bad_file_among_many_is_named(run):
    FRAME[:9].assign(x3=[1.0, np.inf] + [1.0] * 7).to_parquet("parts/part.11.parquet")
    assert "part.11.parquet, data row 2, column 'x3'" in run("parts -o out", 1)
    FRAME[:9].drop(columns="x3").to_parquet("parts/part.11.parquet")
    assert "differ in their columns: 'x3'" in run("parts -o out", 1)


def test_a_folder_without_a_scheduler_asks_for_one(tmp_path, capsys):
    assert main(["embed", str(tmp_path), "-o", str(tmp_path / "out.csv")]) == 1
    assert "--scheduler" in capsys.readouterr().err


def test_save_refuses_a_model_whose_rows_are_on_the_cluster(client):
    with pytest.raises(ValueError, match=r"sample_rows.*ParametricEmbedding"):
        fm.save(fm.Isomap().fit(uneven(X)), io.BytesIO())
