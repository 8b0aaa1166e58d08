#!/usr/bin/env python3
"""`startup.py MODEL.onnx...` compares session start-up and peak memory, each in a new process. Needs MODEL.npz."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from engines import fuse, ops_library, session


def start_and_run(model: Path, inputs: Path, library: bool) -> tuple[float, float]:
    """Milliseconds to make the session, and the peak MiB after one run."""
    ops_library()
    start = time.perf_counter()
    runner = session(model, 2, library)
    elapsed = time.perf_counter() - start
    runner.run(None, dict(np.load(inputs)))
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return elapsed * 1e3, int(status["VmHWM"].split()[0]) / 1024


def main() -> None:
    print("| model | original | fused | fused, no library |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for model in map(Path, sys.argv[1:]):
            fused = fuse(model, Path(folder) / "fused.onnx")
            variants = [(model, False), (fused, True), (fused, False)]
            rounds = [
                [
                    pool.submit(start_and_run, path, model.with_suffix(".npz"), library).result()
                    for path, library in variants
                ]
                for _ in range(3)
            ]
            medians = [map(statistics.median, zip(*runs, strict=True)) for runs in zip(*rounds, strict=True)]
            print(
                f"| {model.stem} |", " | ".join(f"{ms:.0f} ms, {mib:.0f} MiB" for ms, mib in medians), "|", flush=True
            )


if __name__ == "__main__":
    main()
