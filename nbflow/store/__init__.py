"""The database and stored values. Task processes import parts of it, so this file stays empty."""
