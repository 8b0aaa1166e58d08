"""Usage: random_graphs.py ONNX_FUSE FIRST_SEED COUNT. Runs the graphs of tests/differential in this runtime.

Some are also converted to another opset, pinned to their input shapes, or saved with external data.
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import ways

NEWEST_OPSET = 21 if onnxruntime.__version__.startswith("1.18.") else 24
REFUSALS = ("cannot convert from opset", "precision needs opset", "and computes another")


def within(ranges):
    def judge(outputs):
        for name, actual in outputs.items():
            low, high, may_be_nan = np.moveaxis(ranges[name], -1, 0)
            assert actual.shape == low.shape, f"{name} has the shape {actual.shape}, not {low.shape}"
            actual = actual.astype(np.float64)
            wrong = ~np.where(np.isnan(actual), may_be_nan == 1, (low <= actual) & (actual <= high))
            assert not wrong.any(), f"{name} has {actual[wrong][0]}, outside [{low[wrong][0]}, {high[wrong][0]}]"

    return judge


def read_case(path):
    case = onnx.GraphProto.FromString(path.read_bytes())
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in case.initializer}
    ranges = {name.removesuffix(" range"): arrays.pop(name) for name in list(arrays) if name.endswith(" range")}
    return arrays, ranges, case.doc_string.split()


def more_flags(seed, feed):
    dice = random.Random(seed)
    if dice.random() < 0.25:
        yield f"--opset={dice.randint(13, NEWEST_OPSET) if dice.random() < 0.8 else dice.randint(7, 12)}"
    if dice.random() < 0.1:
        yield "--external-data"
    if dice.random() < 0.1:
        yield from (f"--input-shape={name}:{','.join(map(str, array.shape))}" for name, array in feed.items())


def main(command, first, count):
    library = ways.ops_library(command)
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([Path(command).with_name("write_graphs"), scratch, first, count, str(NEWEST_OPSET)], check=True)
        for seed in range(int(first), int(first) + int(count)):
            original, fused = Path(scratch, f"{seed}.onnx"), Path(scratch, f"{seed}.fused.onnx")
            feed, ranges, flags = read_case(original.with_suffix(".case"))
            flags += more_flags(seed, feed)
            levels = ways.right_levels(original, feed, within(ranges))
            try:
                if levels:
                    ways.fuse(command, original, fused, *flags)
                    ways.compare(fused, feed, levels, library, within(ranges))
                    ways.compare_rebuilt(command, fused, feed, levels[:1], within(ranges))
                counts["passed" if levels else "not computed rightly by the runtime"] += 1
            except ways.Failure as error:
                refused = any(reason in str(error) for reason in REFUSALS)
                counts["refused a conversion" if refused else "failed"] += 1
                if not refused:
                    print(f"FAILED seed {seed} {' '.join(flags)}: {error}", flush=True)
    return ways.conclude("random graphs", counts) or counts["passed"] < 0.7 * counts.total()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
