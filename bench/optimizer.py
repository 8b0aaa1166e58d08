#!/usr/bin/env python3
"""Times the optimizer itself, and measures its peak memory.

    optimizer.py models A.onnx B.onnx ...   beside OnnxSlim and a synced copy of the file, with node counts
    optimizer.py graphs                     on very long and very tangled graphs
    optimizer.py large [--gigabytes 10]     on a model with that much external data

It needs onnx, and for `models` also onnxslim and onnxsim. Files go to a temporary folder; set TMPDIR to move it.
"""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import NodeProto, TensorProto, helper


@dataclass
class Cost:
    seconds: float
    resident: float  # Peak MiB, mapped files included.
    private: float  # Peak MiB, without them.

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.resident:.0f} MiB"


def memory_of(process: int, key: str) -> int:
    """The KiB of a process and its children together. One that has just ended has none."""
    total = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        lines = Path(f"/proc/{process}/status").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith(key))
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        total += sum(memory_of(int(child), key) for child in children)
    return total


def run_once(command: list[str | Path]) -> Cost:
    """Memory is polled in /proc, since a child's ru_maxrss starts from this process's own."""
    peaks = {"VmHWM:": 0, "RssAnon:": 0}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks = {key: max(peak, memory_of(process.pid, key)) for key, peak in peaks.items()}
            time.sleep(0.005)
    if process.returncode != 0:
        sys.exit(f"{command[0]} failed")
    return Cost(time.perf_counter() - start, peaks["VmHWM:"] / 1024, peaks["RssAnon:"] / 1024)


def measure(command: Callable[[Path], list[str | Path]], runs: int = 1) -> tuple[Cost, int]:
    """The fastest of some runs into a new folder, and the nodes of the output other than Constant."""
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "out.onnx")
            costs.append(run_once(command(output)))
            nodes = sum(node.op_type != "Constant" for node in onnx.load(output, load_external_data=False).graph.node)
    return min(costs, key=lambda cost: cost.seconds), nodes


def compare_model(program: Path, model: Path) -> None:
    fused, _ = measure(lambda out: [program, model, out], runs=3)
    int8, _ = measure(lambda out: [program, model, out, "--precision", "int8"], runs=3)
    standard, nodes = measure(lambda out: [program, model, out, "--target", "standard"], runs=3)
    slim, slim_nodes = measure(lambda out: [sys.executable, "-m", "onnxslim", model, out], runs=2)
    _, sim_nodes = measure(lambda out: [sys.executable, "-m", "onnxsim", model, out])
    copy, _ = measure(lambda out: ["dd", f"if={model}", f"of={out}", "bs=8M", "conv=fsync", "status=none"], runs=3)
    before = len(onnx.load(model, load_external_data=False).graph.node)
    cells = [model.stem, fused, int8, standard, slim, f"{copy.seconds:.2f} s", before, nodes, slim_nodes, sim_nodes]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def chain(count: int, op_types: list[str]) -> list[NodeProto]:
    return [helper.make_node(op_types[i % len(op_types)], [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]


def diamonds(count: int) -> list[NodeProto]:
    nodes = []
    for i in range(count):
        nodes.append(helper.make_node("Sin", [f"v{i}"], [f"left{i}"]))
        nodes.append(helper.make_node("Tanh", [f"v{i}"], [f"right{i}"]))
        nodes.append(helper.make_node("Add", [f"left{i}", f"right{i}"], [f"v{i + 1}"]))
    return nodes


def save(nodes: list[NodeProto], last: str, width: int, weights: list[TensorProto], path: Path) -> None:
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]) for name in ("v0", last)]
    graph = helper.make_graph(nodes, "graph", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def time_graphs(program: Path, folder: Path) -> None:
    length = 500_000
    graphs = {
        "500,000 elementwise nodes": lambda: (chain(length, ["Sin", "Tanh"]), length),
        "the same in reverse order": lambda: (chain(length, ["Sin", "Tanh"])[::-1], length),
        "500,000 Transposes": lambda: (chain(length, ["Transpose"]), length),
        "500,000 Identities": lambda: (chain(length, ["Identity"]), length),
        "10,000 stacked diamonds": lambda: (diamonds(10_000), 10_000),
    }
    print("| Graph | onnx-fuse | Nodes left |\n|---|---|---|")
    for name, make in graphs.items():
        nodes, last = make()
        save(nodes, f"v{last}", 4096, [], folder / "in.onnx")
        cost, left = measure(lambda out: [program, folder / "in.onnx", out])
        print(f"| {name} | {cost} | {left} |", flush=True)


def time_large(program: Path, folder: Path, gigabytes: float) -> None:
    """Layers of MatMul(x, Transpose(w)) and Tanh, so that every weight has to be rewritten."""
    width = 4096
    size = width * width * 4
    layers = round(gigabytes * 1e9 / size)
    nodes, weights = [], []
    with open(folder / "in.data", "wb") as data:
        for i in range(layers):
            # The rest of each weight is a hole in the file, which reads as zeros and takes no disk.
            data.seek(i * size)
            data.write((i + 1).to_bytes(4, "little"))
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "in.data", "offset": i * size, "length": size}.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            nodes.append(helper.make_node("Transpose", [f"w{i}"], [f"t{i}"]))
            nodes.append(helper.make_node("MatMul", [f"v{i}", f"t{i}"], [f"p{i}"]))
            nodes.append(helper.make_node("Tanh", [f"p{i}"], [f"v{i + 1}"]))
        data.truncate(layers * size)
    save(nodes, f"v{layers}", width, weights, folder / "in.onnx")
    cost, _ = measure(lambda out: [program, folder / "in.onnx", out])
    print(f"{layers * size / 1e9:.1f} GB of weights: {cost}, of which {cost.private:.0f} MiB private")


def main() -> None:
    built = Path(__file__).parents[1] / "build/release/bin/onnx-fuse"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["models", "graphs", "large"])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--program", type=Path, default=built if built.exists() else shutil.which("onnx-fuse"))
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.kind == "graphs":
            time_graphs(args.program, Path(folder))
        elif args.kind == "large":
            time_large(args.program, Path(folder), args.gigabytes)
        else:
            print("| Model | fused | int8 | standard | OnnxSlim | copy | Nodes | standard | OnnxSlim | onnxsim |")
            print("|---" * 10 + "|")
            for model in args.models:
                compare_model(args.program, model)


if __name__ == "__main__":
    main()
