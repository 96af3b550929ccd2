"""Decides which runs exist and which of their tasks may start."""
