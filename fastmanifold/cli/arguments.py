"""The commands' options and help."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

import fastmanifold
from fastmanifold.cli.methods import METHODS

COMPARED_BY_DEFAULT = ("pca", "isomap", "lle", "lle:method=ltsa", "spectral")

_OUTPUT = "a .csv, .tsv, .parquet or .npy file, or - for CSV on standard output"
_PICTURE = "a .png, .svg or .pdf file"


def make_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = argparse.ArgumentParser(
        "fastmanifold",
        description="Embed a table in a few dimensions, and judge the result.",
        **_examples("demo", "inspect cells.csv", "embed cells.csv -o map.csv", "embed --help"),
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {fastmanifold.__version__}"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add in (_add_demo, _add_inspect, _add_embed, _add_compare, _add_transform, _add_methods):
        command = add(commands)
        group = command.add_argument_group("running")
        group.add_argument(
            "-j", "--jobs", type=int, metavar="N", help="threads (default: all cores)"
        )
        group.add_argument(
            "--progress",
            action=argparse.BooleanOptionalAction,
            help="show each stage and its time (default: on a terminal)",
        )
        group.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _examples(*commands: str) -> dict[str, Any]:
    return {
        "epilog": "examples:\n" + "\n".join(f"  fastmanifold {command}" for command in commands),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _command(commands: Any, name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
    description = textwrap.fill(f"{summary[0].upper()}{summary[1:]}.", 78)
    return commands.add_parser(name, help=summary, description=description, **_examples(*examples))


def _add_demo(commands: Any) -> argparse.ArgumentParser:
    summary = "unroll the built-in Swiss roll and draw it before and after"
    parser = _command(commands, "demo", summary, "demo", "demo --rows 1000000 -o big_roll.png")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("swiss_roll.png"), metavar="FILE",
        help=f"{_PICTURE} (default: %(default)s)",
    )  # fmt: skip
    parser.add_argument(
        "--rows", type=int, default=5000, metavar="N", help="(default: %(default)s)"
    )
    return parser


def _add_inspect(commands: Any) -> argparse.ArgumentParser:
    summary = "report a table's duplicates, components, intrinsic dimension and a suggested k"
    parser = _command(commands, "inspect", summary, "inspect cells.csv --label stage")
    _add_input(parser)
    parser.add_argument("--metric", default="euclidean", help="(default: %(default)s)")
    return parser


def _add_embed(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "embed",
        "embed a table with any method",
        "embed cells.csv -o map.csv --method isomap -k 12 -d 2",
        "embed cells.csv -o map.csv --label stage --plot map.png --save-model map.fmf",
        "embed images.npy -o map.npy --method lle --set method=ltsa --set metric=cosine",
        "embed rows.zarr -o map.zarr --scheduler tcp://127.0.0.1:8786",
    )
    _add_input(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=_OUTPUT)
    parser.add_argument(
        "-m", "--method", default="isomap", metavar="NAME",
        help=f"{', '.join(METHODS)} (default: %(default)s)",
    )  # fmt: skip
    _add_parameters(parser, "any parameter of the method; see `fastmanifold methods NAME`")
    parser.add_argument("--plot", type=Path, metavar="FILE", help=f"draw the result in {_PICTURE}")
    parser.add_argument("--save-model", type=Path, metavar="FILE", help="keep it for `transform`")
    add = parser.add_argument_group(
        "on a Dask cluster", "The input and output are Zarr arrays or folders of Parquet files."
    ).add_argument
    add("--scheduler", metavar="ADDRESS", help="of the cluster whose workers are to hold the rows")
    add("--sample", type=int, metavar="N", help="fit on this many rows, and place the rest")
    return parser


def _add_compare(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "compare",
        "score several methods, on one neighbour search, and draw them side by side",
        "compare cells.csv --label stage",
        "compare cells.csv -m isomap -m lle:method=modified -m som -o scores.csv --plot all.png",
    )
    _add_input(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE",
        help="also write the scores to a .csv, .tsv or .parquet file",
    )  # fmt: skip
    parser.add_argument(
        "-m", "--method", action="append", metavar="NAME[:PARAMETER=VALUE...]",
        help=f"repeat for each method (default: {', '.join(COMPARED_BY_DEFAULT)})",
    )  # fmt: skip
    _add_parameters(parser, "a parameter for every method that has it")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE",
        help=f"{_PICTURE} (default: the input's name with _compare.png, in this folder)",
    )  # fmt: skip
    return parser


def _add_transform(commands: Any) -> argparse.ArgumentParser:
    summary = "place the rows of a table of any length with a saved model"
    parser = _command(commands, "transform", summary, "transform map.fmf new.csv -o new_map.csv")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from --save-model")
    _add_input(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=_OUTPUT)
    return parser


def _add_methods(commands: Any) -> argparse.ArgumentParser:
    summary = "list the methods, or describe one method's parameters"
    parser = _command(commands, "methods", summary, "methods", "methods isomap")
    parser.add_argument("method", nargs="?", metavar="NAME")
    return parser


def _add_parameters(parser: argparse.ArgumentParser, scope: str) -> None:
    parser.add_argument("-k", "--n-neighbors", type=int, metavar="K", help="neighbours of each row")
    parser.add_argument("-d", "--n-components", type=int, metavar="D", help="dimensions to keep")
    parser.add_argument(
        "-s", "--set", action="append", default=[], metavar="NAME=VALUE", help=scope
    )


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="INPUT",
        help="a .csv or .tsv (also gzipped), .parquet, .npy or .npz file",
    )  # fmt: skip
    add = parser.add_argument_group(
        "reading the input", "A COLUMN is a name, or a position from 0; -1 is the last."
    ).add_argument
    add(
        "--label", action="append", default=[], metavar="COLUMN",
        help="keep a column out of the features, and copy it to the output; the first colours "
        "pictures and guides supervised methods",
    )  # fmt: skip
    add(
        "--feature", action="append", default=[], metavar="COLUMN",
        help="use a column as a feature, though it looks like an identifier",
    )  # fmt: skip
    add(
        "--header", action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns (default: as it looks)",
    )  # fmt: skip
    add("--separator", metavar="CHARACTER", help="what stands between cells (default: as it looks)")
    add("--decimal-comma", action="store_true", help="read 1,5 as one and a half")
    add(
        "--encoding", choices=("utf-8", "utf-16", "latin-1"), default="utf-8", help="of a text file"
    )
    add("--array", metavar="NAME", help="which array of an .npz file or Zarr group to read")
