"""The onnx-fuse command."""

import os
import signal
import sys

from onnx_fuse._commands import PROGRAM, environment


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execve(PROGRAM, ["onnx-fuse", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
