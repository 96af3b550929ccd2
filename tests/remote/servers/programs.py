"""A container's command, run as a plain process."""

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime


class Program:
    def __init__(self, command, environment, mounts, folder):
        """It has no file system of its own, so mounted paths in its words are rewritten."""

        def moved(text):
            for inside, outside in mounts.items():
                text = text.replace(inside, str(outside))
            return text

        self.moved, self.lines, self.code = moved, [], None
        self._process = subprocess.Popen(
            [moved(word) for word in command],
            env={name: moved(value) for name, value in environment.items()},
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self._process.stdout as output:
            for line in output:
                self.lines.append((datetime.now(UTC), line))
        code = self._process.wait()
        self.code = code if code >= 0 else 128 - code

    def follow(self):
        sent = 0
        while self.code is None or sent < len(self.lines):
            fresh = self.lines[sent:]
            sent += len(fresh)
            yield from fresh
            time.sleep(0.02)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        if self.code is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
