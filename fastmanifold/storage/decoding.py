"""From the JSON and arrays that `encoding` made back to an estimator, checking each part."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from fastmanifold.neighbors.cell_index import CellIndex
from fastmanifold.neighbors.survey import DEFAULT_NEIGHBORS
from fastmanifold.storage.encoding import BIT_GENERATORS
from fastmanifold.storage.fields import DERIVED, check_field_names, stored_class
from fastmanifold.storage.shapes import check_shapes


def decode(contents: dict[str, Any], arrays: list[np.ndarray]) -> Any:
    """Each instance is checked before anything is built on it."""
    objects: list[Any] = []
    for record in contents["objects"]:
        fields = {key: _value(item, arrays, objects) for key, item in record["fields"].items()}
        objects.append(_instance(record["class"], fields))
    return _value(contents["model"], arrays, objects)


def _value(item: Any, arrays: list[np.ndarray], objects: list[Any]) -> Any:
    if isinstance(item, list):
        return [_value(part, arrays, objects) for part in item]
    if not isinstance(item, dict):
        return item
    [(tag, content)] = item.items()
    content = _value(content, arrays, objects)
    match tag:
        case "object":
            return objects[content]
        case "array" | "fixed_array":
            view = arrays[content].view()
            view.flags.writeable = tag == "array"
            return view
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "range":
            return range(*content)
        case "dict":
            return dict(content)
        case "scalar":
            return np.dtype(content[0]).type(content[1])
        case "objects":
            return np.fromiter(content[0], object).reshape(content[1])
        case "csr":
            matrix = sparse.csr_array(tuple(content[:3]), content[3])
            matrix.check_format()
            return matrix
        case "generator" | "random_state" if content["bit_generator"] in BIT_GENERATORS:
            bits = getattr(np.random, content["bit_generator"])()
            if not 0 <= content["state"].get("pos", 0) <= 624 or content.get("buffer_pos", 0) < 0:
                raise ValueError("a random generator's position is out of range")
            if tag == "generator":
                bits.state = content
                return np.random.Generator(bits)
            legacy = np.random.RandomState(bits)
            legacy.set_state(content)
            return legacy
    raise ValueError(f"it has a value of the unknown kind {tag!r}")


def _instance(name: str, fields: dict[str, Any]) -> Any:
    if name == "ExactIndex":
        return fields["space"].build_index("exact", DEFAULT_NEIGHBORS, np.random.default_rng(0))
    kind = stored_class(name)
    check_field_names(name, fields)
    if issubclass(kind, tuple):
        instance = kind(**fields)
    else:
        instance = object.__new__(kind)
        vars(instance).update(dict.fromkeys(DERIVED.get(name, ())) | fields)
    if isinstance(instance, BaseEstimator):
        for parameter in inspect.signature(kind).parameters.keys() - fields.keys():
            raise ValueError(f"{name} lacks its parameter {parameter!r}")
    check_shapes(instance)
    if isinstance(instance, CellIndex):
        instance.arrange(instance.sketcher.sketch(instance.space.table, instance.space.rows))
    return instance
