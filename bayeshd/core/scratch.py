"""A temporary folder for the libraries that refuse to load without a writable home."""

import atexit
import configparser
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path


def ensure_pytensor_folder() -> None:
    """Point PyTensor at a temporary folder if it has none that it could write to.

    PyTensor reads its settings once, so call this before importing it.
    """
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "pytensor" in sys.modules or sys.platform == "win32" or _user_chose_folder(flags):
        return
    if not _is_writable(Path(os.path.expanduser("~/.pytensor"))):
        folder = tempfile.mkdtemp(prefix="bayeshd-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(folder)}"


def _user_chose_folder(flags: str) -> bool:
    settings = configparser.RawConfigParser()
    files = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    settings.read(map(os.path.expanduser, files))
    return "base_compiledir" in flags or settings.has_option("global", "base_compiledir")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
