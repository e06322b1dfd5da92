"""A process's peak memory. As a script: run twf with the arguments, then print the peak's bytes to stderr."""

import re
import sys
from pathlib import Path

from twf import cli


def peak_bytes() -> float:
    """Only Linux tells. `getrusage` would not do: a child inherits its parent's peak."""
    status = Path("/proc/self/status")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) if status.exists() else float("nan")


if __name__ == "__main__":
    code = cli.run(sys.argv[1:])
    print(peak_bytes(), file=sys.stderr)
    sys.exit(code)
