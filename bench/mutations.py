#!/usr/bin/env python3
"""Plants small faults in real models, and counts those that `onnx-fuse check` catches unaided.

A fault's move is the relative RMS error of the fused faulty model on real text, which `check` never sees. A model's
own rounding is the same figure for the fused right model. The benchmark fails if a fault that moves the output by more
than three times that passes, or if a right model fails. It needs huggingface_hub and tokenizers.
"""

import argparse
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from engines import COMMAND, Inputs, fuse, session
from huggingface_hub import hf_hub_download
from texts import sentences
from tokenizers import Tokenizer

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MUST_CATCH = 3
KINDS = ("bias", "scale", "epsilon", "mask", "table row")


@dataclass
class Fault:
    kind: str
    tensor: str
    change: Callable[[np.ndarray, float], np.ndarray]  # The strength is from 0 to 1.


def text_cases() -> list[Inputs]:
    """A padded batch, and one text that fills the position table."""
    tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    compiled = tokenizer.compile()
    texts = [list(compiled.encode(text).ids) for text in sentences(80)]
    cases = []
    for batch in (texts[:24], [[token for text in texts[24:] for token in text][:512]]):
        ids = np.array([text + [0] * (max(map(len, batch)) - len(text)) for text in batch])
        cases.append({"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": 0 * ids})
    return cases


def constants(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    nodes = {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    return nodes | {tensor.name: tensor for tensor in model.graph.initializer}


def blend_row(row: int) -> Callable[[np.ndarray, float], np.ndarray]:
    def change(table: np.ndarray, strength: float) -> np.ndarray:
        blended = (1 - strength) * table[row] + strength * table[row - 1].astype(np.float64)
        table = table.copy()
        table[row] = blended if table.dtype.kind == "f" else blended.round()
        return table

    return change


def possible_faults(model: onnx.ModelProto, cases: list[Inputs], chance: random.Random) -> Iterator[Fault]:
    tensors = constants(model)
    for node in model.graph.node:
        for name in (name for name in node.input if name in tensors):
            array = onnx.numpy_helper.to_array(tensors[name])
            if node.op_type == "Gather" and array.ndim == 2 and len(array) > 2:
                rows = range(len(array)) if len(array) <= 512 else cases[0]["input_ids"][:, 1:8].ravel().tolist()
                yield from (Fault("table row", name, blend_row(chance.choice(rows))) for _ in range(8))
            elif array.dtype != np.float32 or array.ndim > 1:
                continue
            elif array.size == 1 and array.item() <= -1e4:
                yield Fault("mask", name, lambda x, strength: np.full_like(x, math.log(strength)))
            elif array.size == 1 and node.op_type == "Add" and 0 < array.item() < 1e-4:
                yield Fault("epsilon", name, lambda x, strength: x + strength)
            elif node.op_type in ("Add", "Gemm") and array.size > 1:
                yield Fault("bias", name, lambda x, strength: x * (1 - strength))
            elif node.op_type in ("Mul", "Div", "LayerNormalization"):
                yield Fault("scale", name, lambda x, strength: x * (1 + strength))


class Subject:
    def __init__(self, path: Path, flags: list[str], cases: list[Inputs], folder: Path) -> None:
        self.path, self.flags, self.cases, self.folder = path, flags, cases, folder
        self.model = onnx.load(path)
        self.expected = self.run(path)
        self.rounding = self.move(self.fused(path))

    def run(self, path: Path) -> np.ndarray:
        runner = session(path, 1, True)
        return np.concatenate([runner.run(None, case)[0].ravel() for case in self.cases]).astype(np.float64)

    def move(self, path: Path) -> float:
        return float(np.linalg.norm(self.run(path) - self.expected) / np.linalg.norm(self.expected))

    def fused(self, path: Path) -> Path:
        return fuse(path, self.folder / "fused.onnx", *self.flags)

    def planted(self, fault: Fault, strength: float) -> Path:
        tensor = constants(self.model)[fault.tensor]
        right = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.numpy_helper.from_array(fault.change(right, strength).astype(right.dtype), tensor.name))
        onnx.save(self.model, self.folder / "faulty.onnx")
        tensor.CopyFrom(onnx.numpy_helper.from_array(right, tensor.name))
        return self.folder / "faulty.onnx"

    def strength_for(self, fault: Fault, multiple: float) -> float:
        """About the strength at which the fault moves the output by this multiple of the rounding."""
        trial = min(0.5, 1e3 * self.rounding)
        return min(1.0, trial * multiple * self.rounding / max(self.move(self.planted(fault, trial)), 1e-30))

    def passes(self, candidate: Path, seed: int = 0) -> bool:
        command = [COMMAND, "check", str(self.path), str(candidate), "--threads=1", f"--seed={seed}"]
        code = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
        if code not in (0, 1):
            raise RuntimeError(f"{command} ended with {code}")
        return code == 0


def measure(label: str, subject: Subject, count: int, seeds: int) -> tuple[str, bool]:
    """A row of the table, and whether it is as it must be."""
    right = subject.fused(subject.path)
    alarms = sum(not subject.passes(right, seed) for seed in range(seeds))
    chance = random.Random(label)
    faults = list(possible_faults(subject.model, subject.cases, chance))
    kinds = [kind for kind in KINDS if any(fault.kind == kind for fault in faults)]
    large: list[bool] = []
    small: list[bool] = []
    for index in range(count):
        fault = chance.choice([fault for fault in faults if fault.kind == kinds[index % len(kinds)]])
        candidate = subject.fused(subject.planted(fault, subject.strength_for(fault, 2.5 * 4 ** chance.random())))
        multiple = subject.move(candidate) / subject.rounding
        caught = not subject.passes(candidate)
        (large if multiple > MUST_CATCH else small).append(caught)
        verdict = "caught" if caught else "MISSED" if multiple > MUST_CATCH else "passed"
        print(f"{label}: {verdict} {multiple:.1f}x, {fault.kind} {fault.tensor}", file=sys.stderr, flush=True)
    cells = [f"{sum(group)} of {len(group)}" for group in (large, small)] + [f"{alarms} of {seeds}"]
    return f"| {label} | {subject.rounding:.1e} | {' | '.join(cells)} |", all(large) and alarms == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="further float32 models that take BERT's tokens")
    parser.add_argument("--faults", type=int, default=35, help="for each model and precision")
    parser.add_argument("--seeds", type=int, default=5, help="checks of each right model")
    parser.add_argument("--only", default="", help="run only the rows whose label holds this")
    arguments = parser.parse_args()
    floats = {"MiniLM": Path(hf_hub_download(EMBEDDER, "onnx/model.onnx"))} | {p.stem: p for p in arguments.models}
    rows: dict[str, tuple[Path, list[str]]] = {}
    for name, path in floats.items():
        rows |= {f"{name}, {precision}": (path, ["--precision", precision]) for precision in ("float32", "bf16")}
    rows["MiniLM, quantized"] = (Path(hf_hub_download(EMBEDDER, "onnx/model_quantized.onnx")), [])

    cases = text_cases()
    with tempfile.TemporaryDirectory() as folder:
        results = [
            measure(label, Subject(path, flags, cases, Path(folder)), arguments.faults, arguments.seeds)
            for label, (path, flags) in rows.items()
            if arguments.only in label
        ]
    print(
        f"| Model | Own rounding | Caught, over {MUST_CATCH}× | Caught, smaller | False alarms |\n|---|--:|--:|--:|--:|"
    )
    print("\n".join(row for row, _ in results))
    sys.exit(0 if all(good for _, good in results) else 1)


if __name__ == "__main__":
    main()
