"""Simplifies ONNX models, fuses their operators for CPUs, and runs the result in ONNX Runtime."""

from onnx_fuse._commands import CheckFailed, CheckResult, Error, Report, check, fuse, tune
from onnx_fuse._enable import enable
from onnx_fuse._runtime import InferenceSession, Status, ops_library, register, status

__all__ = [
    "CheckFailed",
    "CheckResult",
    "Error",
    "InferenceSession",
    "Report",
    "Status",
    "check",
    "enable",
    "fuse",
    "ops_library",
    "register",
    "status",
    "tune",
]


def __getattr__(name: str) -> str:
    # Looked up on demand, since importing importlib.metadata would double the start-up of the command.
    if name != "__version__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib.metadata import version

    return version("onnx-fuse")
