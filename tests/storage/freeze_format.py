"""Record the present format: `python -m tests.storage.freeze_format`.

Writes `fastmanifold/storage/classes.json`, and the fixtures that every later release must load.
`--replace` overwrites the present version's fixtures, and is only for a format never released.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

import fastmanifold
from fastmanifold.storage import fields
from tests.storage.specimens import SPECIMENS, answers, fitted, present_classes

FIXTURES = Path(__file__).parent / "fixtures"


def freeze(replace):
    folder = FIXTURES / f"format{fields.FORMAT_VERSION}"
    if folder.exists() and not replace:
        sys.exit(f"{folder.name} is already frozen. Raise FORMAT_VERSION, as docs/saving.md says.")
    lines = [
        f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in present_classes().items()
    ]
    listing = "{\n" + ",\n".join(lines) + "\n}\n"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for place in (folder, Path(fields.__file__).parent):
        (place / "classes.json").write_text(listing, "utf-8")
    fields.stored_classes.cache_clear()
    expected = {}
    for name in SPECIMENS:
        model, new = fitted(name)
        fastmanifold.save(model, folder / f"{name}.fmf")
        found = answers(model, new) | {"new": new.toarray() if sparse.issparse(new) else new}
        expected |= {f"{name}:{key}": value for key, value in found.items()}
    np.savez_compressed(folder / "answers.npz", **expected)


if __name__ == "__main__":
    freeze("--replace" in sys.argv[1:])
