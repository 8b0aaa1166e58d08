"""Usage: stored.py LIBRARY MODEL... Runs fused models against the .npz beside each."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime


def check(session, arrays):
    inputs = {value.name: arrays[value.name] for value in session.get_inputs()}
    for value, actual in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        expected = arrays[value.name]
        atol = arrays["tolerance"] * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, err_msg=value.name)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def main(library, *models):
    onnxruntime.set_default_logger_severity(3)
    for model in models:
        arrays = dict(np.load(Path(model).with_suffix(".npz")))
        check(onnxruntime.InferenceSession(model), arrays)
        with tempfile.TemporaryDirectory() as scratch:
            options = onnxruntime.SessionOptions()
            # A framework and its user may both do it.
            options.register_custom_ops_library(library)
            options.register_custom_ops_library(library)
            options.enable_profiling = True
            options.profile_file_prefix = f"{scratch}/profile"
            session = onnxruntime.InferenceSession(model, options)
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(check, [session] * 16, [arrays] * 16))
            events = json.loads(Path(session.end_profiling()).read_text())
        ops = {event["args"]["op_name"] for event in events if event["cat"] == "Node"}
        assert ops and all(op.startswith("Fused") for op in ops), f"{model} ran as {ops}"
    print(f"onnxruntime {onnxruntime.__version__}: {len(models)} stored models pass")


if __name__ == "__main__":
    main(*sys.argv[1:])
