"""Encrypts secrets with a key that lives outside the project, in the user's own data folder."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nbflow.model.errors import InputError, NbflowError
from nbflow.system.files import replacing
from nbflow.system.project import Project

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class WrongKey(NbflowError):
    pass


def key_path() -> Path:
    from platformdirs import user_data_path

    return user_data_path("nbflow") / "secret.key"


def key(project: Project) -> bytes:
    if project.settings.fernet_key:
        return project.settings.fernet_key.encode()
    path = key_path()
    if not path.exists():
        from cryptography.fernet import Fernet

        draft = path.with_name(f"secret.{os.urandom(6).hex()}")
        with replacing(draft, 0o600) as file:
            file.write(Fernet.generate_key())
        with suppress(FileExistsError):  # Of two first uses at once, only one may set the key.
            path.hardlink_to(draft)
        draft.unlink()
    return path.read_bytes().strip()


def encrypt(project: Project, text: str) -> str:
    return cipher(project).encrypt(text.encode(errors="surrogatepass")).decode()


def decrypt(project: Project, token: str, what: str) -> str:
    return decrypt_bytes(project, token, what).decode(errors="surrogatepass")


def decrypt_bytes(project: Project, token: str | bytes, what: str) -> bytes:
    from cryptography.fernet import InvalidToken

    try:
        return cipher(project).decrypt(token)
    except InvalidToken:
        raise WrongKey(
            f"{what} was encrypted with another key. Copy {key_path()} from the account that "
            "stored it, set NBFLOW_FERNET_KEY to that key, or store the value again."
        ) from None


def cipher(project: Project) -> "Fernet":
    from cryptography.fernet import Fernet

    try:
        # openssl writes base64 with + and /, and Fernet wants the alphabet for URLs.
        return Fernet(key(project).translate(bytes.maketrans(b"+/", b"-_")))
    except ValueError:
        raise InputError(
            f"The encryption key (`fernet_key`, else {key_path()}) must be 32 bytes in base64. "
            "Make one with: openssl rand -base64 32"
        ) from None
