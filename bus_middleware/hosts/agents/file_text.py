"""Reads a file that an agent may show the model."""

import os

MAX_BYTES = 4 * 1024 * 1024
"""How much of a file is screened. The agents attach less than this."""


def text_of(path: str) -> str:
    if not os.path.isfile(path):  # reading a named pipe would never end
        return ""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES).decode(errors="replace")
    except (OSError, ValueError):
        return ""
