#!/usr/bin/env python3
"""`precision.py DIR [NAME...]` measures the error of each --precision beside quantize_dynamic's, on what
published.py wrote. Each cell holds the relative error of the first output, and how often the answer is float32's.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from engines import fuse, session
from onnxruntime.quantization import QuantType, quantize_dynamic

PRECISIONS = ("float32", "fp16", "bf16", "int8")


def answers(name: str, outputs: list[np.ndarray]) -> np.ndarray:
    """Each sentence's nearest neighbour, each query's best passage, or else each row's class or token."""
    if name == "embedder":
        means = np.array([output[0].mean(0) for output in outputs])
        units = means / np.linalg.norm(means, axis=1, keepdims=True)
        return (units @ units.T - 2 * np.eye(len(units))).argmax(1)
    return np.concatenate([output.argmax(0 if name == "reranker" else -1).ravel() for output in outputs])


def relative_error(exact: list[np.ndarray], outputs: list[np.ndarray]) -> float:
    error = sum(np.square(a - b, dtype=np.float64).sum() for a, b in zip(exact, outputs, strict=True))
    return float(np.sqrt(error / sum(np.square(a, dtype=np.float64).sum() for a in exact)))


def print_row(model: Path, scratch: Path) -> None:
    cases = [dict(np.load(path)) for path in sorted(model.with_suffix("").glob("*.npz"))]

    def run(path: Path) -> list[np.ndarray]:
        runner = session(path, 2, library=True)
        return [runner.run(None, case)[0] for case in cases]

    def cell(path: Path) -> str:
        outputs = run(path)
        return f"{relative_error(exact, outputs):.2g}, {(answers(model.stem, outputs) == expected).mean():.1%}"

    exact = run(model)
    expected = answers(model.stem, exact)
    cells = [cell(fuse(model, scratch, "--precision", precision)) for precision in PRECISIONS]
    # Unsigned weights, with which ONNX Runtime's products saturate on no processor.
    quantize_dynamic(model, scratch, per_channel=True, weight_type=QuantType.QUInt8)
    print(f"| {model.stem} | {len(expected)} | {' | '.join(cells)} | {cell(scratch)} |", flush=True)


def main(folder: Path, names: list[str]) -> None:
    print(f"| Model | Answers | {' | '.join(PRECISIONS)} | quantize_dynamic |\n|---{'|--:' * (len(PRECISIONS) + 2)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or sorted(path.stem for path in folder.glob("*.onnx")):
            print_row(folder / f"{name}.onnx", Path(scratch) / "model.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
