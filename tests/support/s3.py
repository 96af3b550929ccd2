"""moto's S3 server on loopback."""

import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

from tests.support.servers import free_port, is_listening, require, wait_for

SECRET_KEY = "s3-secret/key+0123"


@contextmanager
def s3_server():
    """Yields the fields of a connection to it."""
    require(find_spec("moto"), "moto")
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_listening(port), "moto")
        extra = {"endpoint_url": f"http://127.0.0.1:{port}", "region_name": "us-east-1"}
        yield {"conn_type": "aws", "login": "testing", "password": SECRET_KEY, "extra": extra}
    finally:
        server.kill()
        server.wait()
