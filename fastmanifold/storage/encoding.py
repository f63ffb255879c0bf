"""From an estimator to JSON and a list of arrays. `decoding` is the way back.

A JSON object in the result is a tagged value, such as `{"array": 3}` or `{"tuple": [1, 2]}`.
Instances are listed once each, after those they hold, and are referred to as `{"object": n}`.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastmanifold.neighbors.precomputed import GivenIndex
from fastmanifold.neighbors.sketch_index import SketchIndex
from fastmanifold.neighbors.sparse_points import ColumnIndex
from fastmanifold.neighbors.tree_index import TreeIndex
from fastmanifold.storage.fields import check_field_names, fields_of, stored_class, stored_classes
from fastmanifold.storage.shapes import check_shapes
from fastmanifold.validation import check_in_memory

BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def encode(model: Any) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The `objects` and the `model` among them, and the arrays that they refer to."""
    encoder = _Encoder()
    root = encoder.value(model, type(model).__name__)
    return {"model": root, "objects": encoder.objects}, encoder.arrays


def is_rebuilt(instance: Any) -> bool:
    """Whether it is an exact index, which any new exact index of its space can stand in for."""
    return type(instance) in (TreeIndex, SketchIndex, ColumnIndex, GivenIndex)


class _Encoder:
    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[Any, int] = {}

    def value(self, value: Any, where: str) -> Any:
        """`where` is the way to the value, for messages."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in (list, tuple):
            items = [self.value(item, where) for item in value]
            return items if kind is list else {"tuple": items}
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        if kind is dict:
            return {"dict": [self.value(list(pair), where) for pair in value.items()]}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return {
                "scalar": [
                    value.dtype.name if value.dtype.kind != "U" else "U",
                    self.value(value.item(), where),
                ]
            }
        if kind in (np.ndarray, np.memmap):
            return self._array(value, where)
        if sparse.issparse(value) and value.format == "csr":
            parts = [value.data, value.indices, value.indptr, tuple(map(int, value.shape))]
            return {"csr": self.value(parts, where)}
        if kind in (np.random.Generator, np.random.RandomState):
            is_new = kind is np.random.Generator
            state = value.bit_generator.state if is_new else value.get_state(legacy=False)
            if state["bit_generator"] in BIT_GENERATORS:
                return {"generator" if is_new else "random_state": self.value(state, where)}
        if is_rebuilt(value) or (
            kind.__name__ in stored_classes() and kind is stored_class(kind.__name__)
        ):
            return self._instance(value, where)
        if hasattr(value, "__array__") and not sparse.issparse(value):  # such as a DataFrame
            return self._array(np.asarray(check_in_memory(where, value)), where)
        raise TypeError(
            f"Cannot save {where}, which is a {kind.__module__}.{kind.__qualname__}. A model file "
            "holds no code, so it takes only plain data and this package's own estimators."
        )

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        if array.dtype.kind == "O":
            return {"objects": [self.value(array.ravel().tolist(), where), list(array.shape)]}
        if array.dtype.kind not in "biufSU":
            raise TypeError(f"Cannot save {where}: arrays of {array.dtype} are not stored.")
        # Several parts of a model see the training rows, through views of one buffer.
        key = (array.ctypes.data, array.shape, array.strides, array.dtype)
        if key not in self._numbers:
            self._numbers[key] = len(self.arrays)
            self.arrays.append(array)
        return {"array" if array.flags.writeable else "fixed_array": self._numbers[key]}

    def _instance(self, instance: Any, where: str) -> dict[str, int]:
        if id(instance) not in self._numbers:
            name, fields = "ExactIndex", {"space": getattr(instance, "space", None)}
            if not is_rebuilt(instance):
                name, fields = type(instance).__name__, fields_of(instance)
                try:  # a file that would be refused on loading is never written
                    check_field_names(name, fields)
                    check_shapes(instance)
                except ValueError as error:
                    raise ValueError(f"Cannot save {where}: {error}. Was it edited?") from None
            encoded = {key: self.value(value, f"{where}.{key}") for key, value in fields.items()}
            self._numbers[id(instance)] = len(self.objects)
            self.objects.append({"class": name, "fields": encoded})
        return {"object": self._numbers[id(instance)]}
