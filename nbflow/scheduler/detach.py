"""Starts a scheduler that is no descendant of its caller, so that it outlives a killed kernel."""

import os
import sys

if __name__ == "__main__" and os.fork() == 0:
    from nbflow.scheduler.service import main_or_exit

    main_or_exit(ready=int(sys.argv[1]))
