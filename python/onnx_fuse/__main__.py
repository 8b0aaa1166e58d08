"""The onnx-fuse command."""

import os
import signal
import sys

from onnx_fuse._commands import NO_PROGRAM, PROGRAM, environment
from onnx_fuse._runtime import ops_library


def main() -> None:
    if not PROGRAM.exists():
        if sys.argv[1:] == ["ops-library"]:
            return print(ops_library())
        print(f"onnx-fuse: {NO_PROGRAM}", file=sys.stderr)
        sys.exit(2)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execve(PROGRAM, ["onnx-fuse", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
