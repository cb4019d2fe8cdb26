"""The ids that we give to calls."""

from __future__ import annotations

import os
import random
import string

_PREFIX = "tcp"
_LENGTH = 9  # nine letters and digits is the only shape of id that Mistral's templates accept
_ALPHABET = ((string.ascii_letters + string.digits) * 5)[:256].encode()
# An id only has to differ from others, so it is not worth a system call. A forked child must not repeat its parent's.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    return _PREFIX + _random.getrandbits(48).to_bytes(6, "big").translate(_ALPHABET).decode()


def is_ours(call_id: object) -> bool:
    """Whether `new_id` made it, so that the server has never heard of that call."""
    return isinstance(call_id, str) and len(call_id) == _LENGTH and call_id.startswith(_PREFIX)
