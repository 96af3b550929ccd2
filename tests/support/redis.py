"""A real Redis server on loopback."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support.servers import free_port, is_listening, require, wait_for


@contextmanager
def redis_server():
    """Yields its URL."""
    program, port = require(shutil.which("redis-server"), "Redis"), free_port()
    command = [program, "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port), "Redis")
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.kill()
