"""Folders, settings and the pipes between processes."""
