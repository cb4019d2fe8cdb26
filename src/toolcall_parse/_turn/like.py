"""Gives mended data the type that the caller's own object had, without importing its library."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any, get_args

from pydantic import ValidationError

from .._reply import Json


def like(sample: Any, data: Json, first: Any = None) -> Any:
    """`first` is the first event of the sample's stream."""
    if hasattr(sample, "parse_obj_as_instance"):  # huggingface_hub's types, which are dicts too
        return sample.parse_obj_as_instance(data)
    if not hasattr(sample, "model_validate"):
        return data
    # Where each event has a class of its own, the first is never one that a stream helper has replaced.
    kind = _event_classes(type(first).__module__).get(data.get("type"), type(sample)) if first else type(sample)
    try:
        made = kind.model_validate(data)
    except ValidationError:  # the SDK, too, builds its objects from whatever the server sent
        made = kind.model_construct(**data)
    if request_id := getattr(sample, "_request_id", None):
        made._request_id = request_id
    return made


@cache
def _event_classes(module: str) -> dict[object, Any]:
    """Those in the module or its package, by their `type`."""
    classes = {}
    for holder in filter(None, map(sys.modules.get, (module.rpartition(".")[0], module))):
        for name in dir(holder):
            fields = getattr(getattr(holder, name), "model_fields", None) if name.endswith("Event") else None
            if isinstance(fields, dict) and "type" in fields:
                classes.update(dict.fromkeys(get_args(fields["type"].annotation), getattr(holder, name)))
    return classes
