"""The container: an uncompressed ZIP of `model.json` and .npy files, each with a checksum."""

import json
import math
import os
import zipfile
from contextlib import nullcontext
from importlib.metadata import version
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from fastmanifold.runtime import memory
from fastmanifold.storage.fields import FORMAT_VERSION

_FORMAT_NAME = "fastmanifold model"
_CONTENTS = "model.json"
# Where a ZIP file has the name of its first member.
_FIRST_NAME = slice(30, 30 + len(_CONTENTS))
_READ_BYTES = 2**22
_UNREADABLE = (
    zipfile.BadZipFile, EOFError, OSError, ValueError, TypeError, KeyError, RuntimeError,
    SyntaxError, TokenError,
)  # fmt: skip


def write_archive(file: BinaryIO, contents: dict[str, Any], arrays: list[np.ndarray]) -> None:
    """Members carry no time, so the same model gives the same bytes."""
    header = {
        "format": _FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": version("fastmanifold"),
        "n_arrays": len(arrays),
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_CONTENTS), json.dumps(header | contents, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


def read_archive(path: Any) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The JSON and the arrays of a whole file in a format that this release knows."""
    is_name = isinstance(path, str | os.PathLike)
    with open(path, "rb") if is_name else nullcontext(path) as file:
        file.seek(0)
        if file.read(_FIRST_NAME.stop)[_FIRST_NAME] != _CONTENTS.encode():
            raise _foreign(path)
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type for member in archive.infolist()):
                    raise zipfile.BadZipFile("a member is marked as compressed")
                contents = json.loads(archive.read(_CONTENTS))
                is_ours = isinstance(contents, dict) and contents.get("format") == _FORMAT_NAME
                if is_ours and 1 <= contents["version"] <= FORMAT_VERSION:
                    size = file.seek(0, os.SEEK_END)
                    memory.require(size, f"Loading {_name(path)}", "Free some memory first.")
                    names = (f"{number}.npy" for number in range(contents["n_arrays"]))
                    return contents, [_read_array(archive, name, size) for name in names]
        except _UNREADABLE as error:
            raise damaged(path, error) from error
    if not is_ours:
        raise _foreign(path)
    raise ValueError(
        f"{_name(path)} is in format {contents['version']}, from fastmanifold "
        f"{contents.get('written_by')}, and this release reads up to format {FORMAT_VERSION}. "
        "Upgrade fastmanifold."
    )


def damaged(path: Any, cause: Any) -> ValueError:
    """The error for a model file that is not as it was written."""
    return ValueError(
        f"{_name(path)} is damaged or cut short ({cause}). Restore it from a copy, or fit and save "
        "the model again."
    )


def _foreign(path: Any) -> ValueError:
    return ValueError(f"{_name(path)} is not a fastmanifold model. Pass a file that `save` wrote.")


def _name(path: Any) -> str:
    return str(path if isinstance(path, str | os.PathLike) else getattr(path, "name", "The file"))


def _read_array(archive: zipfile.ZipFile, name: str, file_size: int) -> np.ndarray:
    """Reads to the member's end, which is where its checksum is verified."""
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, is_fortran, dtype = npy.read_array_header_1_0(member)
        n_bytes = math.prod(shape) * dtype.itemsize
        is_whole = n_bytes + member.tell() == archive.getinfo(name).file_size <= file_size
        if dtype.kind not in "biufSU" or not is_whole:
            raise ValueError(f"{name} is not the plain array that its header describes")
        raw = memory.aligned_empty((n_bytes,), np.uint8)
        for start in range(0, n_bytes, _READ_BYTES):
            raw[start : start + _READ_BYTES] = np.frombuffer(member.read(_READ_BYTES), np.uint8)
    array = raw.view(dtype).reshape(shape, order="F" if is_fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)
