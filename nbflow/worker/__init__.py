"""Loads DAG files and runs their tasks in supervised processes."""
