"""The inputs that cases share."""

import gzip
import os
from pathlib import Path

import numpy as np

from bench.harness import Data
from fastmanifold import datasets

# Where Debian's dataset-fashion-mnist package puts the four IDX files.
_FASHION_FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def count(n: int) -> str:
    """10000 as "10k"."""
    return f"{n // 10**6}M" if n % 10**6 == 0 else f"{n // 1000}k" if n % 1000 == 0 else str(n)


def roll(n: int) -> Data:
    """The Swiss roll and its true coordinates."""
    return Data(f"roll {count(n)}", lambda: datasets.make_swiss_roll(n, random_state=0))


def fashion_mnist(n: int, dtype: type = np.float32) -> Data:
    """The first n images, scaled to [0, 1], and their classes."""

    def read(kind: str, header: int) -> np.ndarray:
        paths = [_FASHION_FOLDER / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        contents = b"".join(gzip.decompress(path.read_bytes())[header:] for path in paths)
        return np.frombuffer(contents, np.uint8)

    def load() -> tuple[np.ndarray, np.ndarray]:
        images = read("images-idx3", 16).reshape(-1, 784)[:n]
        return images.astype(dtype) / 255, read("labels-idx1", 8)[:n]

    precision = "" if dtype == np.float32 else f" {np.dtype(dtype)}"
    return Data(f"Fashion-MNIST {count(n)}{precision}", load)


def noise(n: int, n_features: int) -> Data:
    """Isotropic Gaussian noise in float32."""
    return Data(
        f"noise {count(n)} x {n_features}",
        lambda: (np.random.default_rng(0).standard_normal((n, n_features), np.float32), None),
    )
