import io
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from fastmanifold import PCA, Isomap, LogisticRegression, ParametricEmbedding, load, save
from fastmanifold.embedding.charts import Chart
from fastmanifold.neighbors.index import Space
from fastmanifold.storage import archive, shapes
from fastmanifold.storage.fields import FORMAT_VERSION, fields_of, stored_class, stored_classes
from tests.embedders import any_embedder  # noqa: F401
from tests.storage.freeze_format import FIXTURES
from tests.storage.specimens import (
    ESTIMATORS,
    SPECIMENS,
    answers,
    fitted,
    instances_in,
    present_classes,
    rows,
)


def saved(model):
    save(model, file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return load(io.BytesIO(saved(model)))


def edited(model, change):
    """A file whose checksums are right, though its contents were changed."""
    contents, arrays = archive.read_archive(io.BytesIO(saved(model)))
    change(contents, arrays)
    archive.write_archive(file := io.BytesIO(), contents, arrays)
    return file


def fields_in(contents, name):
    return next(record["fields"] for record in contents["objects"] if record["class"] == name)


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_loaded_model_answers_identically(name):
    model, new = fitted(name)
    loaded = reloaded(model)
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    assert vars(loaded).keys() == vars(model).keys()
    expected, found = answers(model, new), answers(loaded, new)
    assert expected
    for key, value in expected.items():
        assert_array_equal(found[key], value, strict=True, err_msg=key)


def test_every_variant_of_every_embedder_survives(any_embedder):
    X, _, new = rows("islands")
    model = any_embedder.fit(X)
    assert_array_equal(reloaded(model).transform(new), model.transform(new))


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.fmf")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_format_still_give_their_answers(path):
    with np.load(path.parent / "answers.npz") as stored:
        expected = {
            key.split(":")[1]: stored[key] for key in stored if key.startswith(f"{path.stem}:")
        }
    found = answers(load(path), expected.pop("new"))
    assert expected
    for key, value in expected.items():
        assert_allclose(found[key], value, atol=1e-5 * np.abs(value).max(), err_msg=key)


def test_stored_fields_change_only_with_a_new_format():
    def fields(classes):
        return {name: entry["fields"] for name, entry in classes.items()}

    frozen = json.loads((FIXTURES / f"format{FORMAT_VERSION}" / "classes.json").read_text())
    advice = "What estimators store has changed. See 'Changing the format' in docs/saving.md."
    assert fields(present_classes()) == fields(frozen), advice
    assert stored_classes() == present_classes(), advice


@pytest.mark.parametrize("name", SPECIMENS)
def test_stored_types_change_only_with_a_new_format(name):
    def types(model):
        return {
            (type(instance).__name__, key, type(value).__name__, getattr(value, "ndim", None))
            for instance in instances_in(model)
            for key, value in fields_of(instance).items()
        }

    frozen = load(FIXTURES / f"format{FORMAT_VERSION}" / f"{name}.fmf")
    assert types(fitted(name)[0]) == types(frozen)


def test_the_format_covers_every_estimator_chart_and_space():
    def leaves(kind):
        found = [leaf for child in kind.__subclasses__() for leaf in leaves(child)]
        is_own = kind.__module__.startswith("fastmanifold.") and not kind.__abstractmethods__
        is_own &= not kind.__name__.startswith("_")  # those last only as long as a fit
        is_own &= not kind.__module__.startswith("fastmanifold.distributed")  # save refuses those
        return found + [kind.__name__] * is_own

    present_classes()  # imports them all
    assert {*ESTIMATORS, *leaves(Chart), *leaves(Space)} <= stored_classes().keys()


def test_shape_rules_name_real_classes_and_fields():
    lineages = {name: stored_class(name).__mro__ for name in stored_classes()}
    for owner in (*shapes._RULES, *shapes._CONDITIONS):
        heirs = [name for name, line in lineages.items() if owner in (k.__name__ for k in line)]
        assert heirs, owner
        instances = [
            part
            for name in SPECIMENS
            for part in instances_in(fitted(name)[0])
            if type(part).__name__ in heirs
        ]
        for term in shapes._RULES.get(owner, "").split():
            way, _, field = shapes._TERM.fullmatch(term)["way"].rpartition(".")
            holders = (shapes._follow(part, way) if way else part for part in instances)
            is_listed = not way and field in stored_classes()[heirs[0]]["fields"]
            assert is_listed or any(hasattr(holder, field) for holder in holders), (owner, term)


def test_an_approximate_index_finds_the_same_neighbours_after_loading():
    X = np.random.default_rng(0).normal(size=(3000, 12)) * np.geomspace(1, 0.01, 12)
    model = Isomap(n_landmarks=16, neighbors_algorithm="approximate").fit(X)
    assert model._atlas.index.n_probes < len(model._atlas.index.centres)
    assert_array_equal(reloaded(model).transform(X + 0.05), model.transform(X + 0.05))


def test_indexes_stay_out_and_the_training_rows_go_in_once():
    X = np.random.default_rng(0).normal(size=(300, 200))
    model = Isomap(n_landmarks=8).fit(X)
    before = saved(model)
    model.inverse_transform(model.embedding_[:1])  # builds another index
    assert saved(model) == before
    assert len(before) < 1.25 * X.nbytes


def test_a_loaded_model_can_be_saved_and_fitted_again():
    model, _ = fitted("Isomap")
    loaded = reloaded(model)
    assert saved(loaded) == saved(model)
    assert_array_equal(loaded.fit_transform(rows("dense")[0]), model.embedding_)


def test_column_names_text_classes_and_the_output_setting_survive():
    X, y, _ = rows("dense")
    frame = pd.DataFrame(X, columns=["a", "b é", "=c"])
    names = pd.Series(np.array(["x", "y", "z"])[y])
    classifier = LogisticRegression(class_weight={"x": 2.0}).fit(frame, names)
    assert_array_equal(reloaded(classifier).predict(frame), classifier.predict(frame), strict=True)
    assert reloaded(classifier).class_weight == {"x": 2.0}
    embedder = PCA(2).set_output(transform="pandas").fit(frame)
    pd.testing.assert_frame_equal(reloaded(embedder).transform(frame), embedder.transform(frame))


@pytest.mark.parametrize("seed", [np.random.default_rng(3), np.random.RandomState(3), np.int32(3)])
def test_every_kind_of_seed_survives(seed):
    X = rows("dense")[0]
    model = Isomap(n_landmarks=8, p=np.inf, random_state=seed).fit(X)
    assert_array_equal(reloaded(model).fit_transform(X), clone(model).fit_transform(X))


def test_what_cannot_be_saved_is_named_and_the_old_file_is_kept(tmp_path):
    (path := tmp_path / "model.fmf").write_bytes(b"before")
    X = rows("dense")[0]
    with pytest.raises(TypeError, match=r"ParametricEmbedding\.regressor, which is a sklearn"):
        save(ParametricEmbedding(PCA(2), Ridge()).fit(X), path)
    with pytest.raises(NotFittedError):
        save(Isomap(), path)
    with pytest.raises(TypeError, match="estimator and then a path"):
        save(path, fitted("PCA")[0])
    model = PCA(2).fit(X)
    model.remark = "mine"
    with pytest.raises(ValueError, match="no field 'remark' in PCA"):
        save(model, path)
    assert path.read_bytes() == b"before"


def test_an_interrupted_save_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    (path := tmp_path / "model.fmf").write_bytes(b"before")
    monkeypatch.setattr(archive.npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(fitted("PCA")[0], path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"before"]


@given(st.floats(0.01, 0.9999))
def test_a_truncated_file_is_called_so(share):
    whole = saved(fitted("Isomap")[0])
    with pytest.raises(ValueError, match="damaged or cut short"):
        load(io.BytesIO(whole[: int(share * len(whole))]))


def test_no_flipped_bit_changes_a_model_unnoticed():
    model, new = fitted("PCA")
    whole, expected, n_refused = saved(model), model.transform(new), 0
    for at in range(0, len(whole), 3):
        broken = bytearray(whole)
        broken[at] ^= 1 << at % 8
        try:
            loaded = load(io.BytesIO(broken))
        except ValueError:
            n_refused += 1
        else:  # the bit was in a part of the container that is never read
            assert saved(loaded) == whole
            assert_array_equal(loaded.transform(new), expected)
    assert n_refused > len(whole) / 6


def test_foreign_files_are_called_so(tmp_path):
    np.savez(tmp_path / "arrays.npz", X=np.eye(2))
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(fitted("PCA")[0]))
    (tmp_path / "empty").touch()
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("model.json", '{"layers": []}')
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is not a fastmanifold model"):
            load(path)


def test_a_newer_format_asks_for_an_upgrade():
    file = edited(fitted("PCA")[0], lambda contents, _: contents.update(version=99))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        load(file)


@pytest.mark.parametrize("name", ["pathlib.Path", "Path", "KdTree"])
def test_only_listed_classes_load(name):
    file = edited(
        fitted("PCA")[0], lambda contents, _: contents["objects"][0].update({"class": name})
    )
    with pytest.raises(ValueError, match="has no class"):
        load(file)


@pytest.mark.parametrize(
    ("specimen", "owner", "field", "change"),
    [
        ("Isomap", "DensePoints", "rows", lambda rows: rows + 1),
        ("Isomap", "Atlas", "vertex_of_id", lambda ids: ids - 1),
        ("Isomap", "DistanceTable", "tiles", lambda tiles: tiles[:, :-1]),
        ("Isomap", "GeodesicChart", "axes", lambda axes: axes[:, :-1]),
        ("Isomap-islands", "Atlas", "bounds", lambda bounds: bounds + (bounds == bounds[1])),
        ("LocallyLinearEmbedding", "LocalChart", "coordinates", lambda points: points[1:]),
        ("LocallyLinearEmbedding-sparse", "SparseRows", "indices", lambda columns: columns + 99),
        ("LocallyLinearEmbedding-approximate", "CellIndex", "cell_of", lambda cells: cells + 1),
        ("KMeans", "KMeans", "cluster_centers_", lambda centres: centres[:, 1:]),
    ],
)
def test_arrays_that_do_not_fit_together_never_reach_a_kernel(specimen, owner, field, change):
    def spoil(contents, arrays):
        fields = fields_in(contents, owner)
        [number] = fields[field].values()
        arrays.append(change(arrays[number]))
        fields[field], contents["n_arrays"] = {"array": len(arrays) - 1}, len(arrays)

    with pytest.raises(ValueError, match=r"damaged.* fit "):
        load(edited(fitted(specimen)[0], spoil))
