"""Gives the ops library to the sessions that frameworks make."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from onnx_fuse._runtime import load_library, ops_library, register

GENAI_CONFIG = "genai_config.json"


@functools.cache
def enable() -> None:
    """Registers the ops library with every ONNX Runtime session that this process makes from now on.

    A model without fused nodes runs as before. Calling it again does nothing.
    """
    import onnxruntime

    _wrap_constructor(onnxruntime.InferenceSession, _make_session)
    if importlib.util.find_spec("onnxruntime_genai"):
        import onnxruntime_genai

        # GenAI takes no path outside the model's folder, but by its name it finds a library that is loaded.
        load_library()
        _wrap_constructor(onnxruntime_genai.Config, _make_genai_config)
        _wrap_constructor(onnxruntime_genai.Model, _make_genai_model)


def _wrap_constructor(cls: Any, wrapper: Any) -> None:
    """Changes the class itself, so that subclasses and names that were imported earlier follow."""
    cls.__init__ = functools.partialmethod(wrapper, cls.__init__)


def _make_session(
    self: Any, init: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kwargs: Any
) -> None:
    import onnxruntime

    init(self, path_or_bytes, register(sess_options or onnxruntime.SessionOptions()), *args, **kwargs)


def _make_genai_config(self: Any, init: Any, folder: str) -> None:
    """GenAI makes its sessions in C++, each with the library that its part of the configuration names."""
    init(self, folder)
    parts = json.loads(Path(folder, GENAI_CONFIG).read_bytes())["model"]
    self.overlay(json.dumps({"model": _genai_overlay(parts)}))


def _make_genai_model(self: Any, init: Any, source: Any) -> None:
    import onnxruntime_genai

    is_folder = isinstance(source, str) and Path(source, GENAI_CONFIG).exists()
    init(self, onnxruntime_genai.Config(source) if is_folder else source)


def _genai_overlay(parts: dict[str, Any]) -> dict[str, Any]:
    """A part without options of its own takes the decoder's. One that names a library has room for no other."""
    return {
        name: {"session_options": {"custom_ops_library": os.path.basename(ops_library())}}
        for name, part in parts.items()
        if isinstance(part, dict)
        and (name == "decoder" or "session_options" in part)
        and "custom_ops_library" not in part.get("session_options", {})
    }
