#!/usr/bin/env python3
"""Times a decoder from ONNX Runtime GenAI's builder, fused and as it is: a prompt, and the next token."""

import argparse
import json
import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from engines import Engine, fuse, seconds_per_run, session


class Decoder:
    def __init__(self, runner: ort.InferenceSession, config: dict[str, int], capacity: int) -> None:
        self.runner = runner
        shape = (1, config["num_key_value_heads"], capacity, config["head_size"])
        random = np.random.default_rng(0)
        names = [value.name for value in runner.get_inputs() if value.name.startswith("past_key_values")]
        self.caches = {name: random.standard_normal(shape, np.float32) / 4 for name in names}

    def step(self, added: int, total: int, grows: bool) -> Engine:
        """The past and the present share a buffer, as in GenAI, unless the cache grows."""
        binding = self.runner.io_binding()
        arrays = {"input_ids": np.arange(added)[None] % 1000, "attention_mask": np.ones((1, total), np.int64)}
        results = {"logits": np.zeros((1, added, self.runner.get_outputs()[0].shape[-1]), np.float32)}
        for name, cache in self.caches.items():
            arrays[name] = cache[:, :, : total - added].copy() if grows else cache
            results[name.replace("past_key_values", "present")] = cache[:, :, :total].copy() if grows else cache
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        for name, array in results.items():
            binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)

        def run() -> object:
            self.runner.run_with_iobinding(binding)
            return arrays, results

        return run


def looked_up_bytes(model: Path) -> int:
    """Of the tables that are tied to no product, of which a token reads one row."""
    graph = onnx.load(model, load_external_data=False).graph
    multiplied = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    tables = [tensor for tensor in graph.initializer if tensor.name not in multiplied]
    return sum(math.prod(t.dims) * onnx.helper.tensor_dtype_to_np_dtype(t.data_type).itemsize for t in tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds model.onnx and genai_config.json")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--after", type=int, nargs="+", default=[256, 2048])
    parser.add_argument("--growing-cache", action="store_true")
    options = parser.parse_args()
    config = json.loads((options.folder / "genai_config.json").read_text())["model"]["decoder"]
    capacity = max(options.prompt, *options.after) + 256
    with tempfile.TemporaryDirectory() as scratch:
        original = options.folder / "model.onnx"
        fused = fuse(original, Path(scratch) / "fused.onnx")
        weights = sum(path.stat().st_size for path in Path(scratch).iterdir()) - looked_up_bytes(original)
        ours, theirs = (Decoder(session(m, options.threads, m == fused), config, capacity) for m in (fused, original))
    position_bytes = sum(cache.nbytes for cache in ours.caches.values()) // capacity
    print("| | Tokens a second | ONNX Runtime | Ratio | GB/s read |\n|---|--:|--:|--:|--:|")
    for added, total in [(options.prompt, options.prompt), *((1, after + 1) for after in options.after)]:
        engines = {name: d.step(added, total, options.growing_cache) for name, d in (("ours", ours), ("ort", theirs))}
        fast, slow = seconds_per_run(engines, options.rounds).values()
        name = f"Prompt of {added}" if added > 1 else f"Next token after {total - 1}"
        read = f"{(weights + total * position_bytes) / fast / 1e9:.1f}" if added == 1 else ""
        print(f"| {name} | {added / fast:.0f} | {added / slow:.0f} | {slow / fast:.2f}× | {read} |", flush=True)


if __name__ == "__main__":
    main()
