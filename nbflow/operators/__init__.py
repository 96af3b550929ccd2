"""Hooks, operators and sensors, one module a system."""
