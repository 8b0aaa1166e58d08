"""fuse, check and tune. They run the bundled program, whose protobuf could not share a process with pip's onnx."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

if TYPE_CHECKING:
    import onnx
    from typing_extensions import TypeAlias, Unpack

    File: TypeAlias = str | os.PathLike[str]
    Model: TypeAlias = File | onnx.ModelProto
    Shapes: TypeAlias = Mapping[str, Sequence[int]]
    Inputs: TypeAlias = File | Mapping[str, Any]
    Limits: TypeAlias = float | Mapping[str, float]

PROGRAM = Path(__file__).resolve().parent / "bin" / "onnx-fuse"
NO_PROGRAM = "this wheel only runs fused models; optimize on x86-64, which gives the same file for every CPU"


class Totals(TypedDict):
    nodes: int
    file_bytes: int
    traffic_bytes: float
    unsized_values: int


class Coverage(TypedDict):
    fused: int
    unfused: int
    percent: float


class _Optional(TypedDict, total=False):
    time: dict[str, Any]
    models: dict[str, Report]  # The only key for a folder.


class Report(_Optional):
    """The JSON report. docs/report.md describes it."""

    format: str
    version: int
    tool_version: str
    input: str
    output: str
    bfloat16_products: bool
    dims: dict[str, int]
    before: Totals
    after: Totals
    elementwise: Coverage
    ops: list[dict[str, Any]]
    passes: list[dict[str, Any]]
    chains: list[dict[str, int]]
    regions: list[dict[str, Any]]
    unfused: list[dict[str, Any]]
    stops: list[dict[str, Any]]
    nodes: list[dict[str, str]]
    mapping: list[dict[str, Any]]
    advice: list[dict[str, str]]


class Judging(TypedDict, total=False):
    """The accuracy gates, each a limit or limits by output, and the ONNX Runtime to run on."""

    min_cosine: Limits
    min_top1: Limits
    max_kl: Limits
    min_snr: Limits
    min_rank: Limits
    runtime: File
    custom_ops: File | Iterable[File]


class CheckResult(dict[str, Any]):
    """The JSON result of a check or of tuning. It is true if that passed, and prints as the command's output."""

    def __init__(self, fields: Mapping[str, Any], text: str) -> None:
        super().__init__(fields)
        self._text = text

    @property
    def passed(self) -> bool:
        return bool(self["passed"])

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text


class Error(RuntimeError):
    """Bad input or usage."""


class CheckFailed(Error):
    """The model that fuse(check=True) or tune made did not pass, and was not written."""

    @property
    def result(self) -> CheckResult:
        return cast(CheckResult, self.args[0])


def fuse(
    model: Model,
    output: File,
    *,
    models: Iterable[str] = (),
    target: Literal["fused", "standard"] | None = None,
    precision: Literal["float32", "bf16", "fp16", "int8", "int4"] | None = None,
    keep_float: Iterable[str] = (),
    fuse_all: bool = False,
    freeze_initializers: bool = False,
    require_library: bool = False,
    input_shapes: Shapes | None = None,
    outputs: Iterable[str] = (),
    opset: int | None = None,
    passes: Iterable[str] = (),
    skip: Iterable[str] = (),
    external_data: bool = False,
    dims: Mapping[str, int] | None = None,
    reports: File | Iterable[File] = (),
    profile: bool = False,
    check: bool = False,
    inputs: Inputs | Iterable[Inputs] = (),
    atol: float | None = None,
    rtol: float | None = None,
    **judging: Unpack[Judging],
) -> Report:
    """Optimizes a model or a folder into `output`, and returns the report. The keywords are the command's flags."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report, verdict = folder / "report.json", folder / "check.json"
        samples = _input_files(inputs, folder)
        check = check or bool(samples or judging) or atol is not None or rtol is not None
        finished = _run(
            [_model_file(model, folder / "model.onnx"), _path(output)],
            target=target,
            precision=precision,
            keep_float=_listed(keep_float),
            fuse_all=fuse_all,
            freeze_initializers=freeze_initializers,
            require_library=require_library,
            models=_listed(models),
            input_shape=_shapes(input_shapes),
            outputs=_listed(outputs),
            opset=opset,
            passes=_listed(passes),
            skip=_listed(skip),
            external_data=external_data,
            profile=profile,
            dim=_assignments(dims),
            report=[report, *map(_path, _listed(reports))],
            inputs=samples,
            atol=atol,
            rtol=rtol,
            check_report=verdict if check else None,
            **_judging_flags(judging),
        )
        if finished.returncode == 1:
            raise CheckFailed(_result(verdict, finished))
        return cast(Report, _read(report))


def check(
    original: Model,
    candidate: Model | None = None,
    *,
    models: Iterable[str] = (),
    inputs: Inputs | Iterable[Inputs] = (),
    test_shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    min_fused: float | None = None,
    min_speedup: float | None = None,
    input_shapes: Shapes | None = None,
    outputs: Iterable[str] = (),
    freeze_initializers: bool = False,
    threads: int | None = None,
    save_input: File | None = None,
    reports: File | Iterable[File] = (),
    **judging: Unpack[Judging],
) -> CheckResult:
    """Compares `candidate` with `original`, or validates `original` alone. Raises Error if nothing could be run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        verdict = folder / "check.json"
        paths = [_model_file(original, folder / "original.onnx")]
        if candidate is not None:
            paths.append(_model_file(candidate, folder / "candidate.onnx"))
        if save_input is None and Path(paths[-1]).parent == folder:
            save_input = Path(tempfile.gettempdir(), f"onnx-fuse-{folder.name}.failing-input.npz")
        finished = _run(
            ["check", *paths],
            inputs=_input_files(inputs, folder),
            test_shape=_shapes(test_shapes),
            dim=_assignments(dims),
            seed=seed,
            atol=atol,
            rtol=rtol,
            min_fused=min_fused,
            min_speedup=min_speedup,
            input_shape=_shapes(input_shapes),
            outputs=_listed(outputs),
            models=_listed(models),
            freeze_initializers=freeze_initializers,
            threads=threads,
            save_input=save_input and _path(save_input),
            report=[verdict, *map(_path, _listed(reports))],
            **_judging_flags(judging),
        )
        return _result(verdict, finished)


def tune(
    model: Model,
    output: File,
    *,
    models: Iterable[str] = (),
    inputs: Inputs | Iterable[Inputs] = (),
    test_shapes: Shapes | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int | None = None,
    target: Literal["fused", "standard"] | None = None,
    keep_float: Iterable[str] = (),
    input_shapes: Shapes | None = None,
    outputs: Iterable[str] = (),
    opset: int | None = None,
    skip: Iterable[str] = (),
    freeze_initializers: bool = False,
    require_library: bool = False,
    external_data: bool = False,
    threads: int | None = None,
    reports: File | Iterable[File] = (),
    **judging: Unpack[Judging],
) -> CheckResult:
    """Writes the fastest form of `model` that keeps the gates. Raises CheckFailed if none does."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        verdict = folder / "tune.json"
        finished = _run(
            ["tune", _model_file(model, folder / "model.onnx"), _path(output)],
            inputs=_input_files(inputs, folder),
            test_shape=_shapes(test_shapes),
            dim=_assignments(dims),
            seed=seed,
            target=target,
            keep_float=_listed(keep_float),
            input_shape=_shapes(input_shapes),
            outputs=_listed(outputs),
            opset=opset,
            skip=_listed(skip),
            require_library=require_library,
            external_data=external_data,
            models=_listed(models),
            freeze_initializers=freeze_initializers,
            threads=threads,
            report=[verdict, *map(_path, _listed(reports))],
            **_judging_flags(judging),
        )
        result = _result(verdict, finished)
        if not result:
            raise CheckFailed(result)
        return result


def environment() -> dict[str, str]:
    """That of the program, which makes it run models on the installed onnxruntime."""
    spec = importlib.util.find_spec("onnxruntime")
    # Some builds of the package hold no shared library.
    libraries = Path(spec.origin).parent.glob("capi/libonnxruntime.so*") if spec and spec.origin else []
    return {"ONNX_FUSE_RUNTIME": min(map(str, libraries), default="bundled"), **os.environ}


def _judging_flags(judging: Mapping[str, Any]) -> dict[str, Any]:
    for name in judging.keys() - Judging.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    flags = {name: _assignments(value) if isinstance(value, Mapping) else value for name, value in judging.items()}
    return flags | {"custom_ops": [_path(library) for library in _listed(judging.get("custom_ops", ()))]}


def _run(arguments: list[str], **flags: Any) -> subprocess.CompletedProcess[str]:
    if not PROGRAM.exists():
        raise Error(NO_PROGRAM)
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                arguments.append(flag if item is True else f"{flag}={item}")
    finished = subprocess.run(
        [PROGRAM, *arguments], capture_output=True, encoding="utf-8", errors="replace", env=environment()
    )
    if finished.returncode not in (0, 1):
        message = finished.stderr.strip().removeprefix("onnx-fuse: ")
        raise Error(message or f"the program ended with status {finished.returncode}")
    return finished


def _read(report: Path) -> dict[str, Any]:
    """A JSON report. For a folder, the key "models" has one for each model's path within it."""
    if report.exists():
        return cast(dict[str, Any], json.loads(report.read_bytes()))
    folder = report.with_suffix("")
    files = sorted(file for file in folder.rglob("*.json") if file.is_file())
    return {"models": {str(file.relative_to(folder).with_suffix("")): _read(file) for file in files}}


def _result(report: Path, finished: subprocess.CompletedProcess[str]) -> CheckResult:
    return CheckResult({"passed": finished.returncode == 0, **_read(report)}, finished.stdout)


def _path(file: File) -> str:
    # An absolute path cannot be taken for a flag or a subcommand.
    return os.path.join(os.getcwd(), file)


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, (str, os.PathLike, Mapping)) else list(values)


def _shapes(shapes: Shapes | None) -> list[str]:
    return [f"{name}:{','.join(map(str, shape))}" for name, shape in (shapes or {}).items()]


def _assignments(values: Mapping[str, float] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (values or {}).items()]


def _model_file(model: Model, spare: Path) -> str:
    if isinstance(model, (str, os.PathLike)):
        return _path(model)
    spare.write_bytes(model.SerializeToString())
    return str(spare)


def _arrays(sample: Mapping[str, Any]) -> dict[str, Any]:
    """Spreads sequences and maps, given as onnxruntime takes them, over several arrays."""
    arrays: dict[str, Any] = {}
    for name, value in sample.items():
        if isinstance(value, Mapping):
            arrays |= {f"{name}[keys]": list(value), f"{name}[values]": list(value.values())}
        elif isinstance(value, list) and value and all(getattr(item, "ndim", 0) > 0 for item in value):
            arrays |= {f"{name}[{index}]": item for index, item in enumerate(value)}
        elif value is not None:
            arrays[name] = value
    return arrays


def _input_files(inputs: Inputs | Iterable[Inputs], folder: Path) -> list[str]:
    files = []
    for index, sample in enumerate(_listed(inputs)):
        if isinstance(sample, Mapping):
            import numpy

            files.append(str(folder / f"inputs{index}.npz"))
            numpy.savez(files[-1], **_arrays(sample))
        else:
            files.append(_path(sample))
    return files
