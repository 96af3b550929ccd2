"""Starts a scheduler that is no descendant of its caller, so that it outlives a killed kernel."""

import os
import sys

from nbflow.system.imports import collecting_rarely

if __name__ == "__main__":
    with collecting_rarely():
        from nbflow.scheduler.service import main_or_exit

    line = int(sys.argv[1])
    if not os.read(line, 1) or os.fork():
        os._exit(0)
    main_or_exit(ready=line)
