"""What a model file may hold: the classes, and the fields of each, that its format lists."""

import json
from functools import cache
from importlib import import_module, resources
from typing import Any

FORMAT_VERSION = 1

# Fields that are rebuilt on loading or on first use, and so stay out of the format.
DERIVED = {"LocalMap": ("index",), "CellIndex": ("tiles", "first_tile", "own_sketches")}
# scikit-learn's `set_output` keeps its setting on any estimator.
OUTPUT_SETTING = "_sklearn_output_config"


@cache
def stored_classes() -> dict[str, dict[str, Any]]:
    """For each class's name, its `module` within the package and the `fields` it may store."""
    return json.loads(resources.files(__package__).joinpath("classes.json").read_text("utf-8"))


def stored_class(name: str) -> Any:
    """The listed class of this name. A file names no module, so it can reach nothing else."""
    if name not in stored_classes():
        raise ValueError(f"format {FORMAT_VERSION} has no class {name!r}")
    return getattr(import_module(f"fastmanifold.{stored_classes()[name]['module']}"), name)


def check_field_names(name: str, fields: dict[str, Any]) -> None:
    """Refuse fields that the format does not list for this class."""
    if unknown := sorted(fields.keys() - {*stored_classes()[name]["fields"], OUTPUT_SETTING}):
        raise ValueError(f"format {FORMAT_VERSION} has no field {unknown[0]!r} in {name}")


def fields_of(instance: Any) -> dict[str, Any]:
    """What is stored of an instance of one of this package's classes."""
    fields = instance._asdict() if hasattr(instance, "_asdict") else vars(instance)
    derived = DERIVED.get(type(instance).__name__, ())
    return {name: value for name, value in fields.items() if name not in derived}
