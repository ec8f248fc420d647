"""Files in and out."""

from bayeshd.io.gmt import read_gmt
from bayeshd.io.readers import read_counts, read_samples

__all__ = ["read_counts", "read_gmt", "read_samples"]
