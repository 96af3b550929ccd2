"""The one API that the command line, the magics and the servers are skins over."""

from nbflow.client.client import Client

__all__ = ["Client"]
