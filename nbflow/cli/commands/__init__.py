"""One module for each command or group. They import the client only once they run."""
