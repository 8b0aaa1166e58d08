"""Running fused models. Only this needs onnxruntime."""

from __future__ import annotations

import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx
    import onnxruntime

_registered: weakref.WeakSet[onnxruntime.SessionOptions] = weakref.WeakSet()


def ops_library() -> str:
    """The path of the ONNX Runtime custom-op library that runs fused nodes."""
    return str(Path(__file__).resolve().parent / "lib" / "libonnx_fuse_ops.so")


def register(session_options: onnxruntime.SessionOptions) -> onnxruntime.SessionOptions:
    """Makes sessions with these options run fused nodes on the fast kernels. Returns the same options."""
    if session_options not in _registered:
        session_options.register_custom_ops_library(ops_library())
        _registered.add(session_options)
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
