"""QIIME 2 artifacts. A member is read into memory, so its name never becomes a path."""

import re
import zipfile
import zlib
from pathlib import Path

from bayeshd.data.names import quote
from bayeshd.io import limits
from bayeshd.io.sources import DAMAGED

MOST_DESCRIPTION_BYTES = 4096


def payload(path: Path, suffix: str) -> bytes:
    """The content of the artifact's one data file, which must end in `suffix`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [(m, m.filename.split("/")[1:]) for m in archive.infolist()]
            data = [m for m, parts in members if parts[:1] == ["data"] and not m.is_dir()]
            if len(data) == 1 and data[0].filename.endswith(suffix):
                limits.check_limit(data[0].file_size, limits.MOST_BYTES, "bytes when unpacked")
                # zipfile stops at the declared size only if it is asked for a number of bytes.
                with archive.open(data[0]) as member:
                    return member.read(data[0].file_size + 1)
            description = next(m for m, parts in members if parts == ["metadata.yaml"])
            with archive.open(description) as member:
                kind = re.search(rb"^type: *(.+)", member.read(MOST_DESCRIPTION_BYTES), re.M)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"The QIIME 2 artifact cannot be unpacked ({error}). {DAMAGED}") from None
    name = quote(kind[1].decode(errors="replace").strip()) if kind else "unknown"
    needed = "a FeatureTable" if suffix == ".biom" else "a table such as FeatureData[Taxonomy]"
    raise ValueError(f"This QIIME 2 file is of type {name}, but {needed} is needed here.")
