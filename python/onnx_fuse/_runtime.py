"""Running fused models. Only this needs onnxruntime."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import onnx
    import onnxruntime


class Status(NamedTuple):
    """What the ops library is doing in this process."""

    instruction_set: str
    sessions: list[int]
    """For each live session that runs the kernels, oldest first, the number of its nodes that do."""


def ops_library() -> str:
    """The path of the ONNX Runtime custom-op library that runs fused nodes."""
    return str(Path(__file__).resolve().parent / "lib" / "libonnx_fuse_ops.so")


@functools.cache
def load_library() -> ctypes.CDLL:
    """The same instance that ONNX Runtime loads."""
    library = ctypes.CDLL(ops_library())
    library.OnnxFuseInstructionSet.restype = ctypes.c_char_p
    library.OnnxFuseSessions.restype = ctypes.c_size_t
    library.OnnxFuseSessions.argtypes = [ctypes.POINTER(ctypes.c_int64), ctypes.c_size_t]
    return library


def status() -> Status:
    """Tells which sessions run on the kernels. One without the library, or without fused nodes, is not listed."""
    library = load_library()
    instruction_set = library.OnnxFuseInstructionSet()
    if instruction_set is None:
        raise ValueError(f"ONNX_FUSE_ISA={os.environ.get('ONNX_FUSE_ISA')} names no instruction set")
    nodes = (ctypes.c_int64 * 0)()
    while (count := library.OnnxFuseSessions(nodes, len(nodes))) > len(nodes):
        nodes = (ctypes.c_int64 * count)()
    return Status(instruction_set.decode(), nodes[:count])


def register(session_options: onnxruntime.SessionOptions) -> onnxruntime.SessionOptions:
    """Makes sessions with these options run fused nodes on the fast kernels. Returns the same options."""
    session_options.register_custom_ops_library(ops_library())
    return session_options


def InferenceSession(
    model: str | os.PathLike[str] | bytes | onnx.ModelProto,
    sess_options: onnxruntime.SessionOptions | None = None,
    *args: Any,
    **kwargs: Any,
) -> onnxruntime.InferenceSession:
    """An onnxruntime.InferenceSession with the ops library registered. It takes the same arguments."""
    import onnxruntime

    source = model if isinstance(model, (str, bytes, os.PathLike)) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, register(sess_options or onnxruntime.SessionOptions()), *args, **kwargs)
