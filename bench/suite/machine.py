"""What the figures were measured on."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path


def description(scale: float) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    listing = subprocess.check_output(["df", "--output=fstype", tempfile.gettempdir()], text=True)
    text = (
        f"Measured on {len(os.sched_getaffinity(0))} cores"
        f" ({model[1] if model else os.uname().machine}) with {memory / 2**30:.0f} GiB of memory,"
        f" on {listing.split()[-1]}."
    )
    return text if scale == 1 else f"{text} Scale {scale:g}: the goals are set for scale 1."
