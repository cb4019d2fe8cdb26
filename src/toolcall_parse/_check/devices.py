"""Where a local model runs, and in which precision. `torch` is an argument, so that tests need no GPU."""

from __future__ import annotations

import re
from typing import Any

from .trial import CheckError


def choose_device(torch: Any, wanted: str | None) -> str:
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in counts.items() if count]
    if wanted is None:
        return present[0]
    named = re.fullmatch(r"(\w+)(?::(\d+))?", wanted.strip().lower())
    if not named or int(named[2] or 0) >= counts.get(named[1], 0):
        raise CheckError(f"the device {wanted!r} is not present; this machine has {', '.join(present)}")
    return named[0]


def choose_dtype(torch: Any, device: str) -> Any:
    """Most CPUs only emulate half precision, and so do GPUs before Ampere for bfloat16."""
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.float16 if device.startswith("mps") else torch.float32
