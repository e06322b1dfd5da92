"""Run the paper's scenario A, then B, at full scale, for as long as the caller allows.

    python benchmarks/paper.py DATA_DIR OUT_DIR --minutes 30 [options of twf bench]

The most valuable runs go first. Run it again with the same arguments to go on from the last finished epoch.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

FIRST = ["twf", "twf-plus", "derpp", "joint"]  # pretraining happens, once, before the first
REST = ["er-ace", "er", "icarl", "finetune", "lwf", "co2l", "oewc"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    args, bench_options = parser.parse_known_args()
    deadline, twf = time.monotonic() + 60 * args.minutes, [sys.executable, "-m", "twf"]
    code = 0
    for scenario in "ab":
        bench = ["bench", "--scenario", scenario, "--data", args.data, "--out", args.out / scenario, *bench_options]
        try:
            # One process runs them in this order, so the data is decoded once.
            command = [*twf, *bench, "--method", ",".join(FIRST + REST)]
            code = subprocess.call(command, timeout=deadline - time.monotonic()) or code
        except subprocess.TimeoutExpired:
            print(f"Stopped at the time limit, in scenario {scenario}. Finished runs are in {args.out / scenario}.")
            break
    return code


if __name__ == "__main__":
    sys.exit(main())
