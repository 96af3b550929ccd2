"""Measurements of speed and of crash safety. None is part of the test suite."""
