"""The entry point: runs a command, and turns a user's mistake into a message and a status."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from fastmanifold.cli.arguments import make_parser

_EXTRAS = {"duckdb": "cli", "pyarrow": "cli", "matplotlib": "plot"}
_EXTRAS |= dict.fromkeys(("dask", "distributed", "zarr"), "dask")
_IMPORTED_OBJECTS = 100_000


def console() -> int:
    """`main` as a process of its own, which need not keep searching its imports for garbage."""
    gc.set_threshold(_IMPORTED_OBJECTS)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    # A termination unwinds as Ctrl-C does, so that no draft of an output is left behind.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            import_module(f"fastmanifold.cli.commands.{options.command}").run(options)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:  # the reader has all it wants; Python's last flush must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ModuleNotFoundError as error:
        package = (error.name or "").split(".")[0]
        if package not in _EXTRAS:
            raise
        extra = _EXTRAS[package]
        return _fail(
            f"this needs {package}, from the {extra} extra: pip install 'fastmanifold[{extra}]'"
        )
    except (ValueError, TypeError, OSError, MemoryError, ArithmeticError, RuntimeError) as error:
        if options.traceback:
            raise
        return _fail(str(error) or type(error).__name__)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"fastmanifold: error: {message}", file=sys.stderr)
    return status


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"fastmanifold: warning: {message}", file=sys.stderr)
