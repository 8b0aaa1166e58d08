"""Runs a model and its fused form in the installed ONNX Runtime: optimizer on and off, with and without the library."""

import contextlib
import multiprocessing
import subprocess

import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)
LEVELS = {
    "optimizer off": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "optimizer on": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


class Failure(Exception):
    pass


def ops_library(command):
    return subprocess.check_output([command, "ops-library"], text=True).strip()


def fuse(command, original, fused, *flags):
    done = subprocess.run([command, original, fused, "--no-report", *flags], capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"exit code {done.returncode}: {done.stderr.strip()}")


def run(model, feed, level, library=None):
    """The outputs by name. The session lives in a process of its own, since a runtime may crash."""

    def work():
        try:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.graph_optimization_level = LEVELS[level]
            if library:
                options.register_custom_ops_library(library)
            session = onnxruntime.InferenceSession(str(model), options)
            names = [output.name for output in session.get_outputs()]
            sender.send(dict(zip(names, session.run(None, feed), strict=True)))
        except Exception as error:
            sender.send(Failure(str(error)))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        result = None
    child.join()
    if not isinstance(result, dict):
        raise result or Failure(f"the process died with code {child.exitcode}")
    return result


def right_levels(original, feed, judge):
    """The levels at which the runtime gets the original right. `judge(outputs)` asserts that they are."""
    levels = []
    for level in LEVELS:
        with contextlib.suppress(Failure, AssertionError):
            judge(run(original, feed, level))
            levels.append(level)
    return levels


def compare(fused, feed, levels, library, judge):
    for level in levels:
        for used in (None, library) if library else (None,):
            try:
                judge(run(fused, feed, level, used))
            except (Failure, AssertionError) as error:
                raise Failure(f"{level}, {'with' if used else 'without'} the library: {error}") from None


def compare_rebuilt(command, fused, feed, levels, judge):
    """Takes the bodies away, as ONNX Runtime does when it saves a model, and has them rebuilt from the programs."""
    model = onnx.load(fused)
    if not any(function.domain == "onnx_fuse" for function in model.functions):
        return
    del model.functions[:]
    bodiless, rebuilt = f"{fused}.bodiless.onnx", f"{fused}.rebuilt.onnx"
    onnx.save(model, bodiless)
    try:
        fuse(command, bodiless, rebuilt, "--target=standard")
        compare(rebuilt, feed, levels, None, judge)
    except Failure as error:
        raise Failure(f"rebuilt: {error}") from None


def conclude(what, counts):
    """Prints the counts, and returns the exit code."""
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    print(f"onnxruntime {onnxruntime.__version__}, {what}: {outcomes}")
    return counts["failed"] > 0
