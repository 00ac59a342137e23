"""Speed, memory and disk, against baselines and at scale. docs/benchmarks.md has the method."""

import os

# As the `backscroll` command does, before NumPy is loaded. Torch has its own thread pool, which is unaffected.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
