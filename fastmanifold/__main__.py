"""`python -m fastmanifold` is the `fastmanifold` command."""

import sys

from fastmanifold.cli.main import console

if __name__ == "__main__":
    sys.exit(console())
