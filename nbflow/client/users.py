"""The web server's users, their tokens, and the record of what they did."""

import builtins
import secrets
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from nbflow.client.inputs import checked_name
from nbflow.client.views import View
from nbflow.model.base import utcnow
from nbflow.model.errors import Conflict, InputError, NotFound
from nbflow.store.columns import records
from nbflow.store.database import Database
from nbflow.store.tables import audit, tokens, users

if TYPE_CHECKING:
    from argon2 import PasswordHasher

ROLES = ("Viewer", "User", "Op", "Admin")
_ID_CHARACTERS = 12
_LONGEST_PASSWORD = 1024


class UserView(View):
    username: str
    role: str
    name: str
    email: str


class TokenView(View):
    id: str
    username: str
    label: str
    created_at: datetime
    expires_at: datetime | None


class AuditEntry(View):
    at: datetime
    username: str
    address: str
    action: str
    status: int


class Users:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Hashing a password takes a twentieth of a second, which each API request must not pay.
        self._verified: set[str] = set()
        self._pepper = secrets.token_hex()

    def create(
        self, username: str, role: str, password: str, name: str = "", email: str = ""
    ) -> None:
        username = checked_name("user", username)
        if ":" in username:
            raise InputError(
                "A user's name can't hold a colon, which basic authentication splits at."
            )
        row = {
            "role": _role(role),
            "password_hash": _hashed(password),
            "name": name,
            "email": email,
        }
        with self._database.write() as db:
            if db.scalar(sa.select(users.c.role).filter_by(username=username)):
                raise Conflict(f"The user {username!r} exists already.")
            db.execute(users.insert(), row | {"username": username})

    def set_role(self, username: str, role: str) -> None:
        self._change(username, users.update().values(role=_role(role)))

    def set_password(self, username: str, password: str) -> None:
        """Also ends the user's logins."""
        change = users.update().values(password_hash=_hashed(password))
        self._change(username, change, tokens.delete().filter_by(is_login=True))

    def delete(self, username: str) -> None:
        self._change(username, users.delete())

    def by_password(self, username: str, password: str) -> UserView | None:
        from argon2.exceptions import VerificationError

        with self._database.read() as db:
            # A NUL isn't dropped: each spelling of a name would get its own allowance of guesses.
            name = "" if "\0" in username else username
            row = db.execute(users.select().filter_by(username=name)).first()
        # An unknown name costs as long as a wrong password, so that timing doesn't reveal names.
        stored = row.password_hash if row else _decoy()
        if (proof := _digest(self._pepper + stored + password)) not in self._verified:
            try:
                _hasher().verify(stored, password.encode(errors="replace"))
            except VerificationError:
                return None
            self._verified.add(proof)
        return None if row is None else records(UserView, [row])[0]

    def by_token(self, token: str, *, is_login: bool = False) -> UserView | None:
        unexpired = tokens.c.expires_at.is_(None) | (tokens.c.expires_at > utcnow())
        valid = (tokens.c.digest == _digest(token), tokens.c.is_login == is_login, unexpired)
        with self._database.read() as db:
            found = records(UserView, db.execute(sa.select(users).join(tokens).where(*valid)))
        return next(iter(found), None)

    def create_token(
        self, username: str, label: str = "", days: float | None = None, *, is_login: bool = False
    ) -> str:
        """It acts with its user's role, and can't be shown again."""
        token, now = f"nbf_{secrets.token_urlsafe(32)}", utcnow()
        row = {"digest": _digest(token), "username": username, "is_login": is_login, "label": label}
        dates = {"created_at": now, "expires_at": now + timedelta(days=days) if days else None}
        with self._database.write() as db:
            _require(db, username)
            db.execute(tokens.delete().where(tokens.c.expires_at < now))
            db.execute(tokens.insert(), row | dates)
        return token

    def revoke_token(self, token_or_id: str) -> None:
        by_id = sa.func.substr(tokens.c.digest, 1, _ID_CHARACTERS) == token_or_id
        with self._database.write() as db:
            if not db.execute(
                tokens.delete().where(by_id | (tokens.c.digest == _digest(token_or_id)))
            ).rowcount:
                raise NotFound(
                    "There is no such token. `nbflow users list-tokens` shows their ids."
                )

    def tokens(self) -> builtins.list[TokenView]:
        short = sa.func.substr(tokens.c.digest, 1, _ID_CHARACTERS).label("id")
        select = sa.select(short, tokens).filter_by(is_login=False).order_by(tokens.c.created_at)
        return self._read(TokenView, select)

    def record(self, username: str, address: str, action: str, status: int) -> None:
        shown = {"username": _printable(username, 250), "action": _printable(action, 1000)}
        with self._database.write() as db:
            db.execute(
                audit.insert(), shown | {"at": utcnow(), "address": address, "status": status}
            )

    def history(self, limit: int = 100) -> builtins.list[AuditEntry]:
        """Logins and changes made through the web server, newest first."""
        return self._read(AuditEntry, audit.select().order_by(audit.c.id.desc()).limit(limit))

    def list(self) -> builtins.list[UserView]:
        return self._read(UserView, users.select().order_by(users.c.username))

    def _read(self, shape: Any, select: sa.Select[Any]) -> builtins.list[Any]:
        if not self._database.exists():
            return []
        with self._database.read() as db:
            return records(shape, db.execute(select))

    def _change(self, username: str, *statements: sa.Update | sa.Delete) -> None:
        with self._database.write() as db:
            _require(db, username)
            for statement in statements:
                db.execute(statement.filter_by(username=username))


def _require(db: sa.Connection, username: str) -> None:
    if username not in (known := db.scalars(sa.select(users.c.username)).all()):
        raise NotFound.among("user", username, known, "`nbflow users create` adds one.")


def _role(text: str) -> str:
    if (role := text.strip().capitalize()) not in ROLES:
        raise InputError(f"There is no role {text!r}. The roles are {', '.join(ROLES)}.")
    return role


def _hashed(password: str) -> str:
    if not 0 < len(password) <= _LONGEST_PASSWORD:
        raise InputError(f"A password needs 1 to {_LONGEST_PASSWORD} characters.")
    return _hasher().hash(password.encode(errors="replace"))


@cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    return PasswordHasher()


@cache
def _decoy() -> str:
    return _hashed(secrets.token_hex())


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def _printable(text: str, most: int) -> str:
    return "".join(each if each.isprintable() else "?" for each in text[:most])
