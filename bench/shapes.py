#!/usr/bin/env python3
"""`shapes.py MODELS OUT` writes the dynamic text models at many batch sizes and lengths, for `run.py models`."""

import sys
from pathlib import Path

import numpy as np

# Both have positions for 512 tokens.
SHAPES = {
    "minilm": [(1, 1), (1, 3), (1, 8), (1, 20), (1, 64), (1, 512), (4, 33), (32, 1), (32, 16), (32, 128)],
    "xlmr_base": [(1, 1), (1, 7), (1, 30), (1, 500), (8, 64), (32, 5)],
}


def write(models: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for name, shapes in SHAPES.items():
        for batch, length in shapes:
            mask = np.ones((batch, length), np.int64)
            mask[-1, length - length // 4 :] = 0
            link = folder / f"{name}_{batch:02}x{length:03}.onnx"
            link.unlink(missing_ok=True)
            link.symlink_to((models / f"{name}.onnx").resolve())
            np.savez(link.with_suffix(".npz"), input_ids=rng.integers(5, 1000, (batch, length)), attention_mask=mask)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
