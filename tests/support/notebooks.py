"""Builds notebooks from short descriptions."""

import json
import re
import textwrap

import psutil


def cell(text, index=0):
    """`[task:a, retries:1] x = 1` is a tagged code cell, and `[md] # Title` a Markdown one."""
    tagged = re.match(r"\[([a-zA-Z][^\]]*)\][ \n]", text)
    tags = [tag.strip() for tag in tagged[1].split(",")] if tagged else []
    source = textwrap.dedent(text[tagged.end() :] if tagged else text).strip("\n")
    made = {
        "id": f"c{index}",
        "source": source,
        "metadata": {"tags": [t for t in tags if t != "md"]},
    }
    if "md" in tags:
        return made | {"cell_type": "markdown"}
    return made | {"cell_type": "code", "outputs": [], "execution_count": None}


def notebook(*cells, kernel="python3", language="python", **settings):
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel, "language": language}}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": metadata | ({"nbflow": settings} if settings else {}),
        "cells": [cell(text, index) for index, text in enumerate(cells)],
    }


def write_notebook(path, *cells, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook(*cells, **options), ensure_ascii=False), encoding="utf-8")
    return path


def printed(executed):
    """All the printed text of an executed notebook."""
    outputs = (output for cell in executed["cells"] for output in cell.get("outputs", ()))
    return "".join("".join(output.get("text", "")) for output in outputs)


def executed(project, run=1, name="", map_index=-1):
    return json.loads(project.notebook_path(run, name, map_index).read_bytes())


def log_of(project, task_id, run=1, try_number=1):
    return project.log_path(run, task_id, -1, try_number).read_bytes().decode()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
