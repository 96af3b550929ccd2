"""Runs one workload on one system."""
