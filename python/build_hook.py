"""Builds the native program and libraries, and puts them into the wheel."""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("onnx-fuse has no editable install; use `pip install .` or scripts/run")
        self.staged = tempfile.TemporaryDirectory()
        # pip isolates a build through PYTHONPATH, which would hide conda's own packages from conda.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([Path(self.root, "scripts/stage"), self.staged.name, "runtime"], env=environment, check=True)
        for folder in ("bin", "lib"):
            build_data["force_include"][os.path.join(self.staged.name, folder)] = f"onnx_fuse/{folder}"
        # The glibc version is that of the sysroot in environment.yml.
        build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staged.cleanup()
