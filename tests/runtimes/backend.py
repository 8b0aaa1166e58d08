"""Usage: backend.py FOLDER [ONNX_FUSE]. Needs pip's onnx and onnxruntime.

Every ONNX backend test under FOLDER that ONNX Runtime passes must still pass after --fuse-all, with and without
the ops library. Axes, shapes and weights are inputs in these tests, which keeps many ops from fusing. So each case is
tried a second time, with all its inputs but the first made constant.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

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
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected is not None and expected.dtype.kind == "f":
        # ONNX's own tolerances.
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_passes(path, inputs, outputs, library=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(path, options)
    assert_same(session.run(list(outputs), inputs), list(outputs.values()))


def variants(case):
    model = onnx.load(case / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in constants]
    inputs = read(case / "test_data_set_0", "input", fed)
    outputs = read(case / "test_data_set_0", "output", model.graph.output)
    yield "as given", model, inputs, outputs
    frozen = [value for value in fed[1:] if value.type.HasField("tensor_type")]
    if frozen and model.ir_version >= 4:
        for value in frozen:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(value.name), value.name))
            model.graph.input.remove(value)
        yield "with constants", model, inputs, outputs


def main(folder, command="onnx-fuse"):
    onnxruntime.set_default_logger_severity(4)
    library = subprocess.check_output([command, "ops-library"], text=True).strip()
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        original, fused = f"{scratch}/original.onnx", f"{scratch}/fused.onnx"
        for case in sorted(path.parent.parent for path in Path(folder).rglob("test_data_set_0/output_0.pb")):
            if not (case / "model.onnx").exists():
                continue
            for variant, model, inputs, outputs in variants(case):
                onnx.save(model, original)
                try:
                    assert_passes(original, inputs, outputs)
                except Exception:
                    counts[variant, "not passed by ONNX Runtime"] += 1
                    continue
                try:
                    subprocess.run(
                        [command, original, fused, "--fuse-all", "--no-report"], check=True, stdout=subprocess.DEVNULL
                    )
                    assert_passes(fused, inputs, outputs)
                    has_fused_nodes = any(function.domain == "onnx_fuse" for function in onnx.load(fused).functions)
                    if has_fused_nodes:
                        assert_passes(fused, inputs, outputs, library)
                    counts[variant, "passed with fused nodes" if has_fused_nodes else "passed with none"] += 1
                except Exception as error:
                    counts[variant, "failed"] += 1
                    print(f"FAILED {case.name} {variant}: {error}", flush=True)
    for (variant, outcome), count in sorted(counts.items()):
        print(f"{variant}: {count} {outcome}")
    outcomes = {outcome for _, outcome in counts}
    return "failed" in outcomes or "passed with fused nodes" not in outcomes


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
