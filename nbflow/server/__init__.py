"""The web front ends."""
