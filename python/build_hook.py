"""Builds the native program and libraries, and puts them into the wheel."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] (Building|Linking)")


def run_with_progress(command: list[str]) -> None:
    """pip hides a build's output unless it fails, so the steps also go straight to the terminal, if there is one."""
    # pip isolates a build through PYTHONPATH, which would hide conda's own packages from conda.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        terminal = os.open("/dev/tty", os.O_WRONLY)
    except OSError:
        terminal = os.open(os.devnull, os.O_WRONLY)
    build = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace")
    with open(terminal, "w") as screen, build:
        print("\nonnx-fuse: building from source, which takes some minutes the first time", file=screen, flush=True)
        for line in build.stderr or ():
            sys.stderr.write(line)
            if step := NINJA_STEP.match(line):
                print(f"\r\033[Konnx-fuse: compiling, {step[1]} of {step[2]} ", end="", file=screen, flush=True)
            elif line.startswith("onnx-fuse: "):
                print(f"\r\033[K{line}", end="", file=screen, flush=True)
    if build.returncode != 0:
        raise RuntimeError(f"{command[0]} failed; its output is above")


class NativeBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("onnx-fuse has no editable install; use `pip install .` or scripts/run")
        self.staged = tempfile.TemporaryDirectory()
        if platform.machine() != "x86_64":
            raise RuntimeError("onnx-fuse builds on x86-64; scripts/package-arm makes the wheel for AArch64 there")
        machine = os.environ.get("ONNX_FUSE_WHEEL_MACHINE", "x86_64")
        script, *components = {"x86_64": ["stage", "runtime"], "aarch64": ["stage-arm"]}[machine]
        run_with_progress([os.path.join(self.root, "scripts", script), self.staged.name, *components])
        for folder in {"bin", "lib"}.intersection(os.listdir(self.staged.name)):
            build_data["force_include"][os.path.join(self.staged.name, folder)] = f"onnx_fuse/{folder}"
        # The glibc version is that of the sysroot in environment.yml.
        build_data["tag"] = f"py3-none-manylinux_2_28_{machine}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staged.cleanup()
