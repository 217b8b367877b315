"""The home folder, child processes, the detached bus, retrying and background loops."""
