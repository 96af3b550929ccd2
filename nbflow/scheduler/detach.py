"""Starts a scheduler that is no descendant of its caller, so that it outlives a killed kernel."""

import os
import sys

if __name__ == "__main__" and os.fork() == 0:
    from nbflow.scheduler.service import main

    main(ready=int(sys.argv[1]))
