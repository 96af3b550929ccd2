"""Magics and widgets."""
