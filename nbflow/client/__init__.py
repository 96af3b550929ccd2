"""The one API under every front end."""
