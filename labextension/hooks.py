"""Builds the JavaScript for a wheel, an sdist or a checkout, unless it is up to date.

Run it in a checkout to build, and to copy the result into this environment's JupyterLab.
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
OUTPUT = HERE.parent / "nbflow" / "static"
BUILT_FROM = OUTPUT / "sources.sha256"
SOURCES = ("src/**/*.ts*", "style/*.css", "schema/*.json", "*.json", "build.mjs")


def build(target: str = "wheel", version: str = "standard") -> None:
    """Goes by content, not by dates or presence: an sdist needs no Node, and an edit is built."""
    sources = _digest(sorted(path for pattern in SOURCES for path in HERE.glob(pattern)))
    is_whole = (OUTPUT / "lab" / "package.json").exists()
    if is_whole and _holds(BUILT_FROM, sources):
        return
    install_packages()
    _npm("run", "build")
    BUILT_FROM.write_text(sources)


def install_packages() -> None:
    installed_from = HERE / "node_modules" / "lock.sha256"
    lock = _digest([HERE / "package-lock.json"])
    if not _holds(installed_from, lock):
        _npm("ci", "--ignore-scripts")
        installed_from.write_text(lock)


def install() -> None:
    """Renews an editable install's copy. Through a link, pip would delete the checkout's build."""
    installed = Path(sys.prefix, "share", "jupyter", "labextensions", "nbflow-lab")
    shutil.rmtree(installed, ignore_errors=True)
    shutil.copytree(OUTPUT / "lab", installed)


def _npm(*arguments: str) -> None:
    if lack := _lack_of_node():
        sys.exit(
            f"Building nbflow from a checkout needs Node.js 20.19 or newer, and {lack}. "
            "Install Node.js, or install nbflow from a wheel or an sdist, which are built already."
        )
    subprocess.run(["npm", *arguments], cwd=HERE, check=True)


def _lack_of_node() -> str | None:
    for program in ("node", "npm"):
        if not shutil.which(program):
            return f"{program} isn't on PATH"
    version = subprocess.check_output(["node", "--version"], text=True).strip()
    is_old = tuple(map(int, version.lstrip("v").split(".")[:2])) < (20, 19)
    return f"this is {version}" if is_old else None


def _digest(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(f"\0{path.relative_to(HERE).as_posix()}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def _holds(path: Path, text: str) -> bool:
    return path.exists() and path.read_text() == text


if __name__ == "__main__":
    build()
    install()
