"""`RELIABILITY=full` makes every run long."""

import os

IS_FULL = os.environ.get("RELIABILITY") == "full"


def scaled(quick, full):
    return full if IS_FULL else quick
