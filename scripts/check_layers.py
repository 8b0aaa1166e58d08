#!/usr/bin/env python3
"""Fails if a module of src/ or passes/ includes a module that its CMakeLists.txt does not reach.

A layer of the engine must list each one itself. Other modules may also use what their DEPS use.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DECLARATION = re.compile(r"(?:onnx_fuse_module\(|onnx_fuse_layer\(|add_library\(onnx_fuse_)(\w+)")
DEPENDENCIES = re.compile(r"(?:\sDEPS\s|target_link_libraries\(\w+)([^)]*)\)")
INCLUDE = re.compile(r'^#include "((?:src|passes)/[^"]+)"', re.MULTILINE)


def main() -> int:
    folder_of: dict[str, Path] = {}
    listed: dict[Path, set[str]] = {}
    for path in [*ROOT.glob("src/**/CMakeLists.txt"), *ROOT.glob("passes/**/CMakeLists.txt")]:
        text = path.read_text()
        if names := DECLARATION.findall(text):
            folder_of.update(dict.fromkeys(names, path.parent))
            listed[path.parent] = set(re.findall(r"onnx_fuse_(\w+)", " ".join(DEPENDENCIES.findall(text))))

    def owner(path: Path) -> Path:
        return next(folder for folder in path.parents if folder in listed)

    def reachable(folder: Path) -> set[Path]:
        found, waiting = {folder}, [folder]
        while waiting:
            further = {folder_of[name] for name in listed[waiting.pop()] if name in folder_of} - found
            found |= further
            if "engine" not in folder.relative_to(ROOT).parts:
                waiting += further
        return found

    faults = [
        f"{source.relative_to(ROOT)} includes {header}, whose module its CMakeLists.txt does not list"
        for top in ("src", "passes")
        for source in sorted((ROOT / top).rglob("*"))
        if source.suffix in (".cc", ".h")
        for header in INCLUDE.findall(source.read_text())
        if owner(ROOT / header) not in reachable(owner(source))
    ]
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
