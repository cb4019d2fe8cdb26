"""The records that lend their grammars to improvised calls. They are in no catalog: a name leads to them."""

from __future__ import annotations

from .header_formats import JSON
from .record import VARIANT, Marking, Record
from .tag_formats import IMPROVISED_BODIES

IMPROVISED = "improvised"

PLAIN = Record(IMPROVISED, VARIANT, JSON, head="{name}", marking=Marking.NONE)
TAGGED = [
    Record(IMPROVISED, VARIANT, body, head="<{name}>", tail="</{word}>", marking=Marking.NONE)
    for body in IMPROVISED_BODIES
]
