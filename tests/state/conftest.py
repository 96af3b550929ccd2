import decimal
import logging
import os
import sys
import warnings

import pytest


@pytest.fixture(autouse=True)
def process_as_it_was():
    """These tests run notebooks in their own process."""
    environment, path, level = dict(os.environ), list(sys.path), logging.root.level
    with warnings.catch_warnings(), decimal.localcontext():
        yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    logging.root.setLevel(level)
