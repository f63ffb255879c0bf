import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import fastmanifold
from fastmanifold import Isomap, LocallyLinearEmbedding, datasets
from fastmanifold.cli.main import main
from fastmanifold.cli.methods import METHODS
from fastmanifold.cli.tables import delimited
from fastmanifold.embedding.base import Embedder
from fastmanifold.neighbors import reuse

X, TRUTH = datasets.make_s_curve(150)
FRAME = pd.DataFrame(X, columns=["x", "y", "z"]).assign(
    name=[f"p{i}" for i in range(150)], part=(TRUTH[:, 0] // 3.2).astype(int)
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds in.csv and in.npy."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("in.csv", index=False)
    np.save("in.npy", X)

    def run(line, status=0):
        try:
            found = main(line.split())
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def read_csv(path):
    return pd.read_csv(path, engine="pyarrow")


def test_embed_gives_the_estimators_result_beside_the_labels(run):
    printed = run("embed in.csv -o out.csv --method isomap -k 9 -d 2 --label part --plot out.png")
    written = read_csv("out.csv")
    assert list(written) == ["name", "part", "isomap0", "isomap1"]
    assert written[["name", "part"]].equals(FRAME[["name", "part"]])
    expected = Isomap(n_neighbors=9).fit_transform(X)
    assert_array_equal(written.iloc[:, 2:], expected)
    summary = dict(line.split(None, 1) for line in printed.err.splitlines()[-5:])
    assert list(summary) == ["rows", "components", "outliers", "time", "trustworthiness"]
    score = fastmanifold.trustworthiness(X, expected, n_neighbors=12)
    assert summary["trustworthiness"].startswith(f"{score:.3f}")
    assert printed.out == ""
    assert imread("out.png").std() > 0.01


def test_the_methods_are_the_public_embedders():
    kinds = {name: getattr(fastmanifold, name) for name in fastmanifold.__all__}
    embedders = {n for n, k in kinds.items() if isinstance(k, type) and issubclass(k, Embedder)}
    assert set(METHODS.values()) == embedders


@pytest.mark.parametrize("method", METHODS)
def test_every_method_embeds_is_saved_and_transforms(run, method):
    FRAME[:40].to_csv("few.csv", index=False)
    run(f"embed few.csv -o fit.csv -m {method} --label part --save-model m.fmf")
    run("transform m.fmf few.csv -o again.csv")
    fit, again = read_csv("fit.csv"), read_csv("again.csv")
    assert list(again) == list(fit)
    assert_allclose(again.iloc[:, 2:], fit.iloc[:, 2:], atol=1e-6)
    assert "Defaults" in run(f"methods {method}").out


@pytest.mark.parametrize(
    "words",
    [
        "-m lle -s method=ltsa -s metric=manhattan -s n-components=1 -s random_state=None",
        "-m LocallyLinearEmbedding:method=ltsa:metric=manhattan -d 1",
    ],
)
def test_any_parameter_can_be_set(run, words):
    run(f"embed in.npy -o out.npy {words}")
    estimator = LocallyLinearEmbedding(method="ltsa", metric="manhattan", n_components=1)
    assert_array_equal(np.load("out.npy"), estimator.fit_transform(X))


def test_a_parameter_can_be_an_estimator(run):
    settings = "-s embedder=pca -d 1 -s regressor=LinearRegression -s regressor__degree=2"
    run(f"embed in.npy -o out.npy -m parametric {settings}")
    assert_allclose(np.load("out.npy"), fastmanifold.PCA(1).fit_transform(X), atol=1e-6)


def test_precomputed_distances_components_and_outliers_are_reported(run):
    points = np.vstack([X, X + 100, [[30, 30, 30]]])
    np.save("pairs.npy", cdist(points, points))
    report = " ".join(run("embed pairs.npy -o out.npy -s metric=precomputed").err.split())
    assert "components 2 " in report
    assert "outliers 1 " in report


def test_standard_output_holds_only_the_table_and_progress_goes_to_stderr(run):
    printed = run("embed in.npy -o - --progress")
    assert len(printed.out.splitlines()) == 151
    assert "geodesics" in printed.err
    assert "geodesics" not in run("embed in.npy -o -").err


def test_the_embryo_stages_lie_along_the_second_axis(run, shared_data):
    run(f"embed {shared_data / 'guo_qpcr.csv'} -o out.csv -k 10")
    written = pd.read_csv("out.csv")
    stages = written.iloc[:, 0].str.split().str[0].astype(int)
    assert abs(spearmanr(stages, written["isomap1"])[0]) == pytest.approx(0.824, abs=0.002)


def test_transform_matches_columns_by_name_a_batch_at_a_time(run, monkeypatch):
    run("embed in.csv -o out.csv --label part --save-model m.fmf")
    new = datasets.make_s_curve(5000, random_state=1)[0]
    shuffled = pd.DataFrame({"z": new[:, 2], "extra": 1.5, "x": new[:, 0], "y": new[:, 1]})
    shuffled.to_csv("new.csv", index=False)
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1)
    sizes, transform = [], Isomap.transform
    monkeypatch.setattr(Isomap, "transform", lambda m, X: sizes.append(len(X)) or transform(m, X))
    run("transform m.fmf new.csv -o new.parquet")
    assert max(sizes) < 1000
    written = pd.read_parquet("new.parquet")
    assert list(written) == ["extra", "isomap0", "isomap1"]
    assert_allclose(written.iloc[:, 1:], Isomap().fit(X).transform(new))
    assert "by position" in run("transform m.fmf in.npy -o new.npy").err
    shuffled.drop(columns="y").to_csv("new.csv", index=False)
    assert "needs: 'y'" in run("transform m.fmf new.csv -o new.npy", 1).err


def test_inspect_reports_what_is_in_the_table(run):
    curve = datasets.make_s_curve(500)[0]
    np.save("two.npy", np.vstack([curve, curve + 100, curve[:7], [[30, 30, 30]]]))
    lines = run("inspect two.npy").out.splitlines()
    facts = {line.split("  ")[0]: line.split("  ")[-1].strip() for line in lines}
    assert (facts["duplicate rows"], facts["outliers"]) == ("7", "1")
    assert facts["components"] == "2 at k = 12, with 500, 500 distinct rows"
    assert [round(float(v)) for name, v in facts.items() if "dimension" in name] == [2] * 4
    assert 6 <= int(facts["suggested k"].split()[0]) <= 30


def test_compare_scores_and_draws_each_method_on_one_search(run, monkeypatch):
    searches, find_nearest = [], reuse.find_nearest
    monkeypatch.setattr(reuse, "find_nearest", lambda *a: searches.append(1) or find_nearest(*a))
    printed = run("compare in.csv --label part -k 8 -s reg=0.01 -o scores.csv")
    scores = pd.read_csv("scores.csv", index_col="method")
    assert list(scores.index) == ["pca", "isomap", "lle", "lle:method=ltsa", "spectral"]
    lle = LocallyLinearEmbedding(n_neighbors=8, reg=0.01)
    assert len(searches) == 1
    expected = fastmanifold.continuity(X, lle.fit_transform(X), n_neighbors=12)
    assert scores.continuity["lle"] == pytest.approx(expected)
    assert f"{expected:.3f}" in printed.out
    assert imread("in_compare.png").std() > 0.01


def test_compare_goes_on_past_a_method_that_fails(run):
    printed = run("compare in.npy -m lda -m pca")
    assert "lda failed" in printed.err
    assert "nan" not in printed.out.splitlines()[-1]


def test_the_demo_leaves_a_picture(run):
    assert "swiss_roll.png" in run("demo --rows 1500").err
    assert imread("swiss_roll.png").std() > 0.1


def test_help_has_examples_and_the_version_is_the_packages(run):
    for command in ("", "demo", "embed", "transform", "inspect", "compare", "methods"):
        assert "examples:\n  fastmanifold " in run(f"{command} --help").out
    assert run("--version").out.split() == ["fastmanifold", fastmanifold.__version__]
    assert "isomap" in run("methods").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed nowhere.csv -o out.csv", "nowhere.csv does not exist"),
        ("embed in.csv -o out.xlsx", "Cannot tell what to write"),
        ("embed in.csv -o nowhere/out.csv", "folder does not exist"),
        ("embed in.csv -o in.csv", "also an input"),
        ("embed in.csv -o out.csv --save-model out.csv", "also another output"),
        ("embed in.csv -o out.csv --plot out.doc", "Cannot tell what to draw"),
        ("embed in.csv -o out.csv -m isomop", "Did you mean 'isomap'"),
        ("embed in.csv -o out.csv -s n_landmark=9", "Did you mean 'n_landmarks'"),
        ("embed in.csv -o out.csv -s n_landmarks", "NAME=VALUE"),
        ("embed in.csv -o out.csv -s n_landmarks=[1]", "n_landmarks must be"),
        ("embed in.csv -o out.csv -k 500", "too many for 150 rows"),
        ("embed in.csv -o out.csv -m pca -k 5", "pca has no parameter n_neighbors"),
        ("embed in.csv -o out.csv -m lda", "--label"),
        ("embed in.csv -o out.csv -j 0", "n_jobs must be"),
        ("transform in.npy in.csv -o out.csv", "not a fastmanifold model"),
        ("compare in.csv -o out.csv -s colour=red", "None of the methods"),
        ("compare in.csv -o out.csv -m isomap -k 500", "No method could"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_the_old_output(run, tmp_path, line, message):
    (tmp_path / "out.csv").write_text("before")
    assert message in run(line, 1).err
    assert (tmp_path / "out.csv").read_text() == "before"
    assert sorted(os.listdir()) == ["in.csv", "in.npy", "out.csv"]


def in_new_process(line, before="", **options):
    program = f"import sys\n{before}\nfrom fastmanifold.cli.main import main\nsys.exit(main())"
    command = [sys.executable, "-c", program, *line.split()]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(
    ("line", "extra"),
    [("embed in.csv -o o.npy", "cli"), ("demo", "plot"), ("embed in.npy -o o.npy", None)],
)
def test_a_missing_extra_is_named_and_arrays_need_none(run, line, extra):
    hide = "sys.modules.update(duckdb=None, pyarrow=None, matplotlib=None, pandas=None)"
    process = in_new_process(line, hide)
    errors = process.communicate()[1]
    assert process.returncode == bool(extra), errors
    assert not extra or errors.endswith(f"pip install 'fastmanifold[{extra}]'\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_output_and_no_draft(run, tmp_path, number):
    (tmp_path / "out.npy").write_text("before")
    stall = (
        "import signal, time, fastmanifold\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "naps = [0.05] * 1200\n"  # a signal just before a sleep is seen only after it
        "fastmanifold.Isomap.fit = lambda *_: print(file=sys.stderr) or any(map(time.sleep, naps))"
    )
    process = in_new_process("embed in.npy -o out.npy", stall)
    process.stderr.readline()
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert (tmp_path / "out.npy").read_text() == "before"
    assert sorted(os.listdir()) == ["in.csv", "in.npy", "out.npy"]
