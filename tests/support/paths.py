"""Where the checkout, the build and the test data are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("JOBCACHE_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "bin" / "jobcache"
DATA = ROOT / "tests" / "data"
