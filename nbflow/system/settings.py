"""Settings, from `nbflow.toml` and `NBFLOW_<KEY>` variables. None is needed."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec

from nbflow.model.errors import InputError, NotFound
from nbflow.system.airflow_options import option

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]

_FROM_AIRFLOW = {
    "parallelism": "parallelism",
    "load_timeout": "dagbag_import_timeout",
    "max_map_length": "max_map_length",
}
_TOML_HINTS = {
    "[\u00a0\u200b]": "That line has a no-break or invisible space. Type its spaces again.",
    "[\u2018\u2019\u201c\u201d]": "That line has curly quotes. Use straight ones.",
    r'"[^"]*\\': "Between double quotes, write / or two backslashes for a backslash.",
    r"=\s*(True|False)\b": "Write true and false in lower case.",
    r"""^\s*[\w-]+\s*=\s*[^\s"'\[{]""": "Put text between double quotes.",
    r"^\s*[\w-]+\s*:": "Write = after a key, not a colon.",
}


class Settings(msgspec.Struct, frozen=True):
    database_url: str | None = None
    fernet_key: str | None = None
    executor: Literal["sequential", "local", "celery", "kubernetes"] = "local"
    broker_url: str | None = None
    storage_url: str | None = None
    storage_options: dict[str, Any] = {}
    kubernetes_image: str | None = None
    kubernetes_namespace: str | None = None
    kubernetes_pod_template: str | None = None
    kubernetes_secret: str | None = None
    kubernetes_config: str | None = None
    kubernetes_context: str | None = None
    parallelism: Count = 32
    start_method: Literal["auto", "fork", "fresh"] = "auto"
    load_timeout: Seconds = 30
    max_map_length: Count = 100_000
    airflow_version: Literal[2, 3] | None = None
    checkpoints: bool = True
    checkpoint_budget_mb: Annotated[float, msgspec.Meta(ge=0)] = 2_000
    keep_days: Annotated[float, msgspec.Meta(gt=0)] | None = None
    reload_interval: Seconds = 900

    @property
    def forks(self) -> bool:
        automatic = self.start_method == "auto" and sys.platform == "linux"
        return automatic or self.start_method == "fork"

    @property
    def is_remote(self) -> bool:
        return self.executor in ("celery", "kubernetes")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} isn't UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path.name} isn't valid TOML: {error}.{_hint(text, error)}") from None


def _hint(text: str, error: Exception) -> str:
    """tomllib gives a position, where the cause is often hard to see."""
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rpartition("\n")[2]
    return next((f" {hint}" for sign, hint in _TOML_HINTS.items() if re.search(sign, line)), "")


def read_settings(root: Path) -> Settings:
    path, known = root / "nbflow.toml", Settings.__struct_fields__
    given = {key.lower(): value for key, value in read_toml(path).items()} if path.exists() else {}
    for key in given.keys() - known:
        raise NotFound.among(f"setting in {path.name} called", key, known, "Remove it.")
    for key, theirs in _FROM_AIRFLOW.items():
        # Airflow reads zero or less as no limit, which leaves nbflow's default in place.
        if key not in given and (number := option(root, "core", theirs, 0.0)) > 0:
            given[key] = number
    for key in known:
        if text := os.environ.get(f"NBFLOW_{key.upper()}"):
            given[key] = text
    tidy = {key: value.strip() if isinstance(value, str) else value for key, value in given.items()}
    if isinstance(tidy.get("executor"), str):  # Airflow's spelling is CeleryExecutor.
        tidy["executor"] = tidy["executor"].lower().removesuffix("executor")
    if isinstance(tidy.get("storage_options"), str):  # A variable holds it as JSON.
        try:
            tidy["storage_options"] = msgspec.json.decode(tidy["storage_options"], type=dict)
        except msgspec.DecodeError:  # Its text may hold a password, so it isn't repeated.
            raise InputError("NBFLOW_STORAGE_OPTIONS must be a JSON object.") from None
    try:
        return msgspec.convert(tidy, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).rstrip("`").partition(" - at `$.")
        if problem.startswith("Invalid enum") and key in ("executor", "start_method"):
            problem = f"use one of {', '.join(get_args(Settings.__annotations__[key]))}"
        raise InputError(
            f"The setting {key} can't be {tidy.get(key)!r}: {problem}. "
            f"Correct it in {path.name} or in NBFLOW_{key.upper()}."
        ) from None
