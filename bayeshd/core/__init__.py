"""The numerical machinery that every method shares."""

import numpy as np

# glibc returns freed memory to the system until it has seen a block this large freed, so a new
# process would spend a third of its time faulting working arrays back in. No page is touched.
np.empty(30_000_000, dtype=np.uint8)
