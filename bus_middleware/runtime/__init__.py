"""The home folder, child processes, retrying and background loops."""
