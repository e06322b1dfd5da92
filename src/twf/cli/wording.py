"""The library names settings in backticks, as Python has them. Here they become flags."""

import re

FLAGS = {"backbone", "batch_size", "device", "effort", "epochs", "image_size", "max_drop", "memory", "merge", "method"}
FLAGS |= {"out", "precision", "readout", "scenario", "seed", "skip_bad", "tasks", "top", "validation", "weights"}
FLAGS |= {"host", "inbox", "int8", "port", "read_only", "sample", "token"}
FLAGS |= {"blurry", "domains", "order", "shots", "test", "update_size"}
RENAMED = {"images": "--image"}


def with_flags(message: object) -> str:
    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name in FLAGS:
            return f"--{name.replace('_', '-')}" + ("" if value in (None, "True") else f" {value}")
        return RENAMED.get(name, match[0]) if value is None else f"--set {name}={value}"

    return re.sub(r"`([a-z_][a-z_0-9]*)(?:=([^`]+))?`", flag, str(message))
