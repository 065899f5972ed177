"""The `lockstep` command, as pip installs it."""

import os
import signal
import sys
from typing import NoReturn

from lockstep._program import PROGRAM


def main() -> NoReturn:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.environ.setdefault("LOCKSTEP_PYTHON", sys.executable)
    os.execv(PROGRAM, ["lockstep", *sys.argv[1:]])


if __name__ == "__main__":
    main()
