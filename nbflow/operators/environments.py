"""Building the virtual environments that tasks ask for."""

import fcntl
import hashlib
import os
import shutil
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from nbflow.authoring.exceptions import AirflowException
from nbflow.operators.shell import SubprocessHook, scratch_folder


@dataclass(frozen=True)
class Recipe:
    python_version: str
    requirements: tuple[str, ...]
    system_site_packages: bool
    pip_options: tuple[str, ...]
    index_urls: tuple[str, ...] | None


@contextmanager
def environment(
    recipe: Recipe, cache: str | os.PathLike[str] | None, runner: SubprocessHook
) -> Iterator[str]:
    """The interpreter of an environment made to the recipe."""
    if cache:
        yield _cached(recipe, Path(cache), runner)
        return
    with scratch_folder() as folder:
        yield _build(recipe, Path(folder), runner)


def _cached(recipe: Recipe, cache: Path, runner: SubprocessHook) -> str:
    digest = hashlib.sha256(repr((recipe, sys.executable, sys.version)).encode()).hexdigest()
    # The cache is often /tmp, where another user could plant an interpreter under this name.
    home = cache.absolute() / f"nbflow-venv-{os.getuid()}-{digest[:16]}"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if home.lstat().st_uid != os.getuid():
        raise AirflowException(f"{home} belongs to another user. Choose another venv_cache_path.")
    folder, finished = home / "venv", home / "venv" / "finished"
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            _build(recipe, folder, runner)
            finished.touch()
    return str(folder / "bin" / "python")


def _build(recipe: Recipe, folder: Path, runner: SubprocessHook) -> str:
    def run(doing: str, *command: str) -> None:
        code, last_line = runner.run_command(command, _pip_environment(recipe), cwd=".")
        if code:
            raise AirflowException(f"Can't {doing}: {last_line}")

    base, python = _interpreter(recipe.python_version), str(folder / "bin" / "python")
    is_ours = base == sys.executable
    borrows_pip = is_ours and find_spec("pip") is not None
    flags = ["--without-pip"] if borrows_pip or not recipe.requirements else []
    if recipe.system_site_packages and not is_ours:
        flags.append("--system-site-packages")
    run("make a virtual environment", base, "-m", "venv", *flags, str(folder))
    if recipe.system_site_packages and is_ours:
        # venv's own flag would skip the environment that nbflow runs in, for the one below it.
        lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
        (next(folder.glob("lib/*/site-packages")) / "nbflow-host.pth").write_text("".join(lines))
    if recipe.requirements:
        listing = folder / "requirements.txt"
        listing.write_text("\n".join(recipe.requirements), encoding="utf-8")
        pip = [base, "-m", "pip", "--python", python] if borrows_pip else [python, "-m", "pip"]
        run("install the requirements", *pip, "install", *recipe.pip_options, "-r", str(listing))
    return python


def _interpreter(version: str) -> str:
    if not version or f"{sys.version.split()[0]}.".startswith(f"{version}."):
        return sys.executable
    if found := shutil.which(f"python{version}"):
        return found
    raise AirflowException(f"There is no python{version} on the PATH, for this task's environment.")


def _pip_environment(recipe: Recipe) -> dict[str, str]:
    """Indexes go here and not in arguments, since their addresses may hold passwords."""
    variables = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    if recipe.index_urls is None:
        return variables
    if not recipe.index_urls:
        return variables | {"PIP_NO_INDEX": "1"}
    first, *others = recipe.index_urls
    return variables | {"PIP_INDEX_URL": first, "PIP_EXTRA_INDEX_URL": " ".join(others)}
