"""Runs the command in the test's own process, which saves starting an interpreter each time."""

import json
import sys
from typing import NamedTuple

import pytest

from nbflow.cli.main import main


class Done(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(project, monkeypatch, capsys):
    def invoke(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["nbflow", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        done = Done(*capsys.readouterr())
        assert leaving.value.code == expect, done.out + done.err
        return done

    return invoke
