"""`fastmanifold methods`."""

import inspect
from argparse import Namespace

from fastmanifold.cli.methods import METHODS, method_class
from fastmanifold.cli.session import aligned


def run(options: Namespace) -> None:
    """Print what the estimators' own documentation says."""
    if options.method is None:
        print(aligned({name: _manual(name).split("\n")[0] for name in METHODS}))
        return
    parameters = inspect.signature(method_class(options.method)).parameters
    print(_manual(options.method).split("\nAttributes\n")[0].split("\nExamples\n")[0])
    print("Defaults\n--------")
    print(aligned({name: repr(parameter.default) for name, parameter in parameters.items()}))


def _manual(name: str) -> str:
    return inspect.getdoc(method_class(name)) or ""
