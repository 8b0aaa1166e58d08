#!/usr/bin/env python3
"""Times fused models beside ONNX Runtime and OpenVINO, and prints Markdown tables. scripts/bench runs it."""

import argparse
import fnmatch
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import other_regions
import regions
import single_ops
import sweep
from engines import Engine, Inputs, fuse, onnx_runtime, openvino, relative_error, seconds_per_run

REGION_SETS = {"regions": regions.REGIONS, "other": other_regions.REGIONS, "ops": single_ops.REGIONS}


def random_inputs(model: onnx.ModelProto) -> Inputs:
    rng = np.random.default_rng(0)
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = rng.standard_normal(shape, np.float32) if dtype.kind == "f" else rng.integers(0, 4, shape)
        inputs[value.name] = numbers.astype(dtype)
    return inputs


def floor_model(model: onnx.ModelProto, inputs: Inputs, results: list[np.ndarray], path: Path) -> Inputs | None:
    """Saves the cheapest model that reads the large inputs and writes the outputs, if they are all one size."""
    size = results[0].size
    large = {name: array.reshape(-1) for name, array in inputs.items() if array.size >= size / 2}
    if not large or any(array.size != size for array in [*large.values(), *results]):
        return None
    nodes = [onnx.helper.make_node("Cast", [name], [f"{name}/f"], to=onnx.TensorProto.FLOAT) for name in large]
    nodes.append(onnx.helper.make_node("Sum", [f"{name}/f" for name in large], ["/sum"]))
    last = "/sum"
    for output in model.graph.output:
        nodes.append(onnx.helper.make_node("Mul", [last, last], [last := last + "/"]))
        nodes.append(onnx.helper.make_node("Cast", [last], [output.name], to=output.type.tensor_type.elem_type))

    def flat(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, [size])

    sources = [flat(value) for value in model.graph.input if value.name in large]
    graph = onnx.helper.make_graph(nodes, "floor", sources, [flat(value) for value in model.graph.output])
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=model.opset_import), path)
    return large


def cases(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[Path, Inputs]]:
    def wanted(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only)

    if arguments.set == "models":
        for path in sorted(arguments.models.glob("*.npz")):
            if wanted(path.stem):
                yield path.with_suffix(".onnx"), dict(np.load(path))
    else:
        is_sweep = arguments.set == "sweep"
        for path in (
            sweep.write(arguments.seed, arguments.cases, folder)
            if is_sweep
            else regions.write(REGION_SETS[arguments.set], folder)
        ):
            if wanted(path.stem):
                yield path, random_inputs(onnx.load(path))


def measure(arguments: argparse.Namespace, path: Path, inputs: Inputs, threads: int, folder: Path) -> dict[str, float]:
    """Our time in microseconds, our error, and every other engine's time as a multiple of ours."""
    flags = ["--precision", arguments.precision, *(["--fuse-all"] if arguments.set == "ops" else [])]
    fused = fuse(path, folder / "fused.onnx", *flags)
    engines: dict[str, Engine] = {}
    engines["ours"], actual = onnx_runtime(fused, inputs, threads, library=True)
    engines["ONNX Runtime"], expected = onnx_runtime(path, inputs, threads)
    if "openvino" in arguments.also:
        try:
            engines["OpenVINO"] = openvino(path, inputs, threads, "bf16" if arguments.precision == "bf16" else "f32")
        except RuntimeError:
            print(f"<!-- OpenVINO cannot run {path.stem} -->")
    if "no-library" in arguments.also:
        engines["no library"] = onnx_runtime(fused, inputs, threads)[0]
    floor = folder / "floor.onnx"
    if "floor" in arguments.also and (flat := floor_model(onnx.load(path), inputs, expected, floor)):
        engines["floor"] = onnx_runtime(fuse(floor, floor, "--fuse-all"), flat, threads, library=True)[0]
    seconds = seconds_per_run(engines, arguments.rounds)
    ours = seconds.pop("ours")
    row = {name: time / ours for name, time in seconds.items()}
    row["faster peer"] = min(row["ONNX Runtime"], row.get("OpenVINO", np.inf))
    return {"µs": ours * 1e6, "error": relative_error(expected, actual), **row}


def print_table(arguments: argparse.Namespace, threads: int, folder: Path) -> None:
    optional = {"openvino": "OpenVINO", "floor": "floor", "no-library": "no library"}
    ratios = ["ONNX Runtime", *(title for flag, title in optional.items() if flag in arguments.also), "faster peer"]
    print(f"\n| {arguments.set}, {threads} threads | µs | error | {' | '.join(ratios)} |")
    print("|---" + "|--:" * (len(ratios) + 2) + "|")
    rows = []
    for path, inputs in cases(arguments, folder):
        rows.append(row := measure(arguments, path, inputs, threads, folder))
        cells = " | ".join(f"{row[name]:.2f}" if name in row else "" for name in ratios)
        print(f"| {path.stem} | {row['µs']:.1f} | {row['error']:.0e} | {cells} |", flush=True)
    columns = [[row[name] for row in rows if name in row] for name in ratios]
    means = " | ".join(f"{statistics.geometric_mean(column):.2f}" if column else "" for column in columns)
    print(f"| geometric mean | | | {means} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=[*REGION_SETS, "sweep", "models"])
    parser.add_argument("--models", type=Path, help="a folder of NAME.onnx with NAME.npz, as models.py writes")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="GLOB", help="the cases to time")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--also", nargs="*", choices=["openvino", "floor", "no-library"], default=["openvino"])
    parser.add_argument("--precision", choices=["float32", "bf16", "fp16", "int8"], default="float32")
    parser.add_argument("--avx2", action="store_true", help="hold our kernels and OpenVINO's to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    parser.add_argument("--cases", type=int, default=200, help="of the sweep")
    arguments = parser.parse_args()
    if "models" in arguments.sets and arguments.models is None:
        parser.error("timing models needs --models")
    if arguments.avx2:
        os.environ.update(ONNX_FUSE_ISA="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.sets:
            arguments.set = name
            for threads in arguments.threads:
                print_table(arguments, threads, Path(folder))


if __name__ == "__main__":
    main()
