"""Usage: backend.py ONNX_FUSE [STRIDE [FOLDER]]. Runs ONNX's backend tests, or every STRIDE-th.

They come from FOLDER, or else from the onnx package. Each that ONNX Runtime passes must still pass after --fuse-all.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import ways
from onnx import helper, numpy_helper

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def read(folder, stem, values):
    data = {}
    for index, value in enumerate(values):
        message, convert = READERS[value.type.WhichOneof("value")]
        data[value.name] = convert(message.FromString((folder / f"{stem}_{index}.pb").read_bytes()))
    return data


def assert_same(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected is not None and expected.dtype.kind == "f":
        # ONNX's own tolerances.
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    else:
        np.testing.assert_array_equal(actual, expected)


def like(expected):
    return lambda actual: assert_same([actual[name] for name in expected], list(expected.values()))


def variants(case):
    model = onnx.load(case / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in constants]
    inputs = read(case / "test_data_set_0", "input", fed)
    outputs = read(case / "test_data_set_0", "output", model.graph.output)
    yield "as given", model, inputs, outputs
    if model.ir_version < 4:
        return
    # Axes, shapes and weights are inputs in these tests, which keeps ops from fusing and sizes from being inferred.
    for value in fed[1:]:
        if value.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(value.name), value.name))
            model.graph.input.remove(value)
    # A Shape is folded to what was inferred.
    for value in list(model.graph.output):
        if value.type.HasField("tensor_type") and any(opset.domain == "" for opset in model.opset_import):
            name = f"{value.name}_inferred_shape"
            model.graph.node.append(helper.make_node("Shape", [value.name], [name]))
            model.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [None]))
            outputs[name] = np.array(outputs[value.name].shape, np.int64)
    yield "with constants and shapes", model, inputs, outputs


def main(command, stride=1, folder=Path(onnx.__file__).parent / "backend/test/data"):
    library = ways.ops_library(command)
    counts = Counter()
    cases = sorted(path.parent.parent for path in Path(folder).rglob("test_data_set_0/output_0.pb"))
    assert len(cases) > 100, f"{folder} does not hold the backend tests"
    with tempfile.TemporaryDirectory() as scratch:
        original, fused = f"{scratch}/original.onnx", f"{scratch}/fused.onnx"
        for case in [case for case in cases if (case / "model.onnx").exists()][:: int(stride)]:
            for variant, model, inputs, outputs in variants(case):
                onnx.save(model, original)
                levels = ways.right_levels(original, inputs, like(outputs))
                if not levels:
                    counts["not passed by the runtime"] += 1
                    continue
                try:
                    ways.fuse(command, original, fused, "--fuse-all")
                    has_fused_nodes = any(function.domain == "onnx_fuse" for function in onnx.load(fused).functions)
                    ways.compare(fused, inputs, levels, library if has_fused_nodes else None, like(outputs))
                    counts["passed with fused nodes" if has_fused_nodes else "passed with none"] += 1
                except ways.Failure as error:
                    counts["failed"] += 1
                    print(f"FAILED {case.name} {variant}: {error}", flush=True)
    return ways.conclude("backend tests", counts) or counts["passed with fused nodes"] < counts.total() / 10


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
