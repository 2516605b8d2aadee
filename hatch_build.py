"""Compiles the modules that every call passes through, when HATCH_BUILD_HOOKS_ENABLE=1. See docs/performance.md."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# A shared library with all the code, and a small one for each module, which Python prefers to the source beside it.
_SETUP = """
import os, sys
from mypyc.build import mypycify
from setuptools import setup

options = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports"]
level = os.environ.get("MYPYC_OPT_LEVEL", "2")
extensions = mypycify([*options, *sys.argv[1:]], opt_level=level, debug_level="0", group_name="mcp_sidecar.compiled")
for extension in extensions:
    extension.extra_compile_args = [*extension.extra_compile_args, "-fno-plt"]  # a jump less for each call to CPython
setup(packages=[], ext_modules=extensions, script_args=["--quiet", "build_ext", "--build-lib=built", "--parallel=2"])
"""


class CompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In a copy, since a compiled module left in a checkout would hide every later change to its source.
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            raise ValueError("an editable install cannot be compiled; unset HATCH_BUILD_HOOKS_ENABLE")
        copy = Path(self._folder.name)
        shutil.copytree(Path(self.root, "mcp_sidecar"), copy / "mcp_sidecar")
        sources = [os.path.join("mcp_sidecar", *name.split(".")) + ".py" for name in self.config["modules"]]
        subprocess.run([sys.executable, "-c", _SETUP, *sources], cwd=copy, check=True)
        build_data["force_include"][str(copy / "built/mcp_sidecar")] = "mcp_sidecar"
        build_data["pure_python"] = False
        build_data["infer_tag"] = True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
