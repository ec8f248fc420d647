"""Write output files."""

from os import PathLike
from pathlib import Path
from uuid import uuid4


def write_text(path: str | PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: str | PathLike[str], content: bytes) -> None:
    """Replace the file in one step, so that a failure leaves an earlier one whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        if target.is_file():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
