"""Every figure of the weekly loop, on a shop that knows 72 of the 81 grocery classes.

    python benchmarks/loop.py DATA WORK [--parts audit,sort,explain,fix,check,int8,speed] [--validation]

DATA is as for panel.py. WORK keeps the shop and its features between runs. With --validation no test image is read:
thresholds are chosen there. The audit's rival needs `pip install cleanlab`.
"""

import argparse
import json
from pathlib import Path

from loop_parts import auditing, checking, fixing, looking, shipping, speed
from loop_parts.shop import Shop

PARTS = {
    "audit": auditing.audit,
    "sort": looking.sort,
    "explain": looking.explain,
    "fix": fixing.fix,
    "check": checking.check,
    "int8": shipping.int8,
    "speed": speed.commands,
    "scale": speed.scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--photos", type=int, default=10_000, help="for the speed part")
    args = parser.parse_args()
    shop = Shop(args.data, args.work / ("validation" if args.validation else "test"), args.validation, args.photos)
    for part in args.parts.split(","):
        for figures in PARTS[part](shop):
            print(json.dumps({"part": part, "validation": args.validation, **figures}), flush=True)


if __name__ == "__main__":
    main()
