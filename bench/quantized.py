#!/usr/bin/env python3
"""Usage: quantized.py FOLDER NAME... Quantizes models as ONNX Runtime's users do, for `scripts/bench models`.

Beside each NAME.onnx and NAME.npz it writes NAME_dynamic, by quantize_dynamic, and NAME_qdq, by quantize_static.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static


class OneCase(CalibrationDataReader):
    def __init__(self, path: Path) -> None:
        self.cases = iter([dict(np.load(path))])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.cases, None)


def main(folder: Path, names: list[str]) -> None:
    for name in names:
        model, inputs = folder / f"{name}.onnx", folder / f"{name}.npz"
        quantize_dynamic(model, folder / f"{name}_dynamic.onnx", per_channel=True, weight_type=QuantType.QInt8)
        quantize_static(model, folder / f"{name}_qdq.onnx", OneCase(inputs), per_channel=True)
        for form in ("dynamic", "qdq"):
            shutil.copy(inputs, folder / f"{name}_{form}.npz")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
