"""The runtimes that the benchmarks compare, and the timing of them in alternation."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort
import openvino as ov

Inputs = dict[str, np.ndarray]
Engine = Callable[[], object]

COMMAND = os.environ.get("ONNX_FUSE", str(Path(__file__).resolve().parents[1] / "scripts" / "run"))


@cache
def ops_library() -> str:
    return subprocess.run([COMMAND, "ops-library"], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def fuse(model: Path, output: Path, *flags: str) -> Path:
    subprocess.run([COMMAND, str(model), str(output), "--no-report", *flags], check=True, stdout=subprocess.DEVNULL)
    return output


def session(model: Path, threads: int, library: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if library:
        options.register_custom_ops_library(ops_library())
    return ort.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def onnx_runtime(model: Path, inputs: Inputs, threads: int, library: bool = False) -> tuple[Engine, list[np.ndarray]]:
    """A run with bound inputs and outputs, and the outputs of one."""
    runner = session(model, threads, library)
    results = runner.run(None, inputs)
    binding = runner.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output, result in zip(runner.get_outputs(), results, strict=True):
        binding.bind_ortvalue_output(output.name, ort.OrtValue.ortvalue_from_shape_and_type(result.shape, result.dtype))
    return lambda: runner.run_with_iobinding(binding), results


def openvino(model: Path, inputs: Inputs, threads: int, precision: str = "f32") -> Engine:
    core = ov.Core()
    graph = core.read_model(str(model))
    graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    for name, array in inputs.items():
        request.set_tensor(name, ov.Tensor(array, shared_memory=True))
    return lambda: request.infer(share_outputs=True)


def seconds_per_run(engines: dict[str, Engine], rounds: int) -> dict[str, float]:
    """The median over rounds of each engine's median run. The engines take turns."""
    medians: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, run in engines.items():
            # The last engine's threads spin for a while, and would take a core from this one.
            while True:
                busy = time.process_time()
                time.sleep(0.01)
                if time.process_time() - busy < 0.002:
                    break
            run()
            times: list[float] = []
            end = time.perf_counter() + 0.04
            while (start := time.perf_counter()) < end or len(times) < 2:
                run()
                times.append(time.perf_counter() - start)
            medians[name].append(statistics.median(times))
    return {name: statistics.median(values) for name, values in medians.items()}


def relative_error(expected: list[np.ndarray], actual: list[np.ndarray]) -> float:
    """The largest difference, as a share of the largest magnitude in its output."""
    pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in zip(expected, actual, strict=True) if a.size]
    return max(float(np.abs(a - b).max() / max(np.abs(a).max(), 1e-30)) for a, b in pairs)
