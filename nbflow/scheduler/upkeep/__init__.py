"""Looking after a project over the years: disk use, cleaning, backups and checks."""
