"""`python -m phyz_env` is the command `phyz-env`."""

import sys

from phyz_env._cli import main

if __name__ == "__main__":
    sys.exit(main())
