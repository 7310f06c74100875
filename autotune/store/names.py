"""What a user may give for a stored study: its name, or the path of its file."""

import os
from pathlib import Path


def names_meant(study: str | os.PathLike[str]) -> list[str]:
    """Returns the names to try for `study`, in order: itself, and the stem if it is a study file's path."""
    text = os.fspath(study)
    path = Path(text)
    return [text, path.stem] if path.suffix.lower() == ".toml" or os.path.isfile(path) else [text]
