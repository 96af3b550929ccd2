"""Who is asking, and the limit on guessing passwords."""

import base64
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from nbflow.client.users import UserView
from nbflow.server.access import Throttled, Unauthorized
from nbflow.server.site import Site

WINDOW_SECONDS = 60
FAILURES_PER_NAME = 5  # From one address.
FAILURES_PER_ADDRESS = 50
FAILURES_FROM_ANYWHERE = 100  # For one name. Behind a proxy, a caller may choose its address.
_LONGEST_NAME = 250


class Gate:
    def __init__(self, site: Site, clock: Callable[[], float] = time.monotonic) -> None:
        self._site, self._clock = site, clock
        self._failures: deque[tuple[float, str, str]] = deque()
        # One check at a time: guesses sent at once can't pass the limit, nor fill the memory.
        self._checking = threading.Lock()

    def by_password(self, username: str, password: str, address: str) -> UserView:
        users, tried = self._site.client.users, username[:_LONGEST_NAME]
        with self._checking:
            while self._failures and self._failures[0][0] < self._clock() - WINDOW_SECONDS:
                self._failures.popleft()
            names = [name for _, where, name in self._failures if where == address]
            if (
                len(names) >= FAILURES_PER_ADDRESS
                or names.count(tried) >= FAILURES_PER_NAME
                or sum(name == tried for _, _, name in self._failures) >= FAILURES_FROM_ANYWHERE
            ):
                raise Throttled("Too many failed logins. Try again in a minute.")
            if user := users.by_password(username, password):
                return user
            self._failures.append((self._clock(), address, tried))
        known = username if username in {each.username for each in users.list()} else "?"
        users.record(known, address, "login", 401)  # An unknown name may be a mistyped password.
        raise Unauthorized("The username or the password is wrong.")

    def by_header(self, header: str, address: str) -> UserView:
        scheme, _, given = header.strip().partition(" ")
        if scheme.lower() == "bearer":
            if user := self._site.client.users.by_token(given.strip()):
                return user
            raise Unauthorized("The token is wrong, revoked or expired.")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                username, _, password = base64.b64decode(given).decode().partition(":")
                return self.by_password(username, password, address)
        raise Unauthorized(
            "Send a bearer token, or a username and password by basic authentication."
        )
