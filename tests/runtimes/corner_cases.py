"""Usage: corner_cases.py ONNX_FUSE [NAME...]. The models of corner_models.py must keep their results."""

import sys
import tempfile
from collections import Counter

import numpy as np
import onnx
import ways
from corner_models import CASES, F16, F32


def like(expected):
    def judge(actual):
        assert list(actual) == list(expected)
        for name, want in expected.items():
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            error = 4e-3 if want.dtype == F16 else 1e-5 if want.dtype == F32 else 0
            np.testing.assert_allclose(actual[name], want, rtol=0, atol=error * scale, err_msg=name)
            assert (actual[name].shape, actual[name].dtype) == (want.shape, want.dtype), name

    return judge


def main(command, *names):
    library = ways.ops_library(command)
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        original, fused = f"{scratch}/original.onnx", f"{scratch}/fused.onnx"
        for name in names or CASES:
            case = CASES[name]
            model = case.model()
            for index, node in enumerate(model.graph.node):
                node.name = f"n{index}"
            onnx.save(model, original)
            try:
                judge = like(ways.run(original, case.feed, "optimizer off"))
            except ways.Failure:
                counts["not run by the runtime"] += 1
                continue
            levels = ways.right_levels(original, case.feed, judge)
            try:
                for flags in ((), ("--fuse-all",)):
                    ways.fuse(command, original, fused, *case.flags, *flags)
                    ways.compare(fused, case.feed, levels, library, judge)
                counts["passed"] += 1
            except ways.Failure as error:
                counts["failed"] += 1
                print(f"FAILED {name}: {error}", flush=True)
    return ways.conclude("corner cases", counts) or counts["passed"] < 0.9 * counts.total()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
