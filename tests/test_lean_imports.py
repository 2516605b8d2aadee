"""A module whose import was put off works as ever once it is used."""

import subprocess
import sys

PROGRAM = """
import sys
from mcp_sidecar.model.lean_imports import deferring
with deferring("colorsys", "fractions"):
    import colorsys
    from fractions import Fraction
print("colorsys" in sys.modules, colorsys.rgb_to_hsv(1, 0, 0), "colorsys" in sys.modules)
print(Fraction(2, 4), type(sys.modules["fractions"]).__name__)
"""


def test_a_deferred_module_is_loaded_at_its_first_use():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed.splitlines() == ["False (0.0, 1.0, 1) True", "1/2 module"]
