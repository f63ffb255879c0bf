"""The disk cache of compiled kernels.

Numba's own cache misses edits to a callee in another file, raises when no folder is writable,
and shares an index between signatures that two processes can corrupt. This one keeps a single
atomically written file per signature, stamped with every source the kernel can reach.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^from fastmanifold\.([\w.]+) import (?:\(([^)]*)\)|(.*))", re.MULTILINE)


class KernelCache(NullCache):
    """Loads and saves the compiled forms of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source = Path(function.__code__.co_filename)
        # Read now: a file edited after import no longer describes the code that compiles.
        self._stamp = _stamp(self._source)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                stamp, checksum, payload = _split(path.read_bytes())
                if stamp == self._stamp and checksum == _digest(payload):
                    # All that loaded code needs; a full refresh imports the whole compiler.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        context.refresh()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address of this process and cannot be cached")
        try:
            payload = dumps(result._reduce())
        except RuntimeError as error:
            # LLVM hands over its code in a callback, where Ctrl-C is swallowed and the code lost.
            raise KeyboardInterrupt from error
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_bytes(self._stamp + _digest(payload) + payload)
                os.replace(draft, path)
                return

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        key = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        name = f"{self._name}-{_digest(key.encode()).hex()[:16]}.kernel"
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, "fastmanifold", name)]
        own = self._source.parent / "__pycache__" / name
        users = Path(AppDirs("fastmanifold", appauthor=False).user_cache_dir, name)
        # An empty XDG_CACHE_HOME would have us load code from the working folder.
        return [own, users] if users.is_absolute() else [own]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _split(content: bytes) -> tuple[bytes, bytes, bytes]:
    return content[:32], content[32:64], content[64:]


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the package's files that it imports."""
    text = source.read_bytes() if source.is_file() else uuid.uuid4().bytes
    imported = []
    for module, bracketed, plain in _IMPORT.findall(text):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        names = re.findall(r"\w+", (bracketed or plain).decode())
        imported += [base.with_suffix(".py"), *(base / f"{name}.py" for name in names)]
    return _digest(text), [path for path in imported if path.is_file()]


@cache
def _stamp(source: Path) -> bytes:
    reached = [source]
    for path in reached:
        reached.extend(other for other in _read(path)[1] if other not in reached)
    settings = f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode()
    return _digest(settings + b"".join(_read(path)[0] for path in reached))
