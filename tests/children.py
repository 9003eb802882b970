"""For the tests that start Python."""

import os
import sys


def child_environment():
    """One in which a child imports what the tests do, from any folder: pytest has put the checkout on the path."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
