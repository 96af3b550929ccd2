"""Turns a notebook into tasks, and runs them in a kernel."""
