"""`python -m gated_jax` is the `gated-jax` command."""

import sys

from gated_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
