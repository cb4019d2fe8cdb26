"""What a pickled `Toolset` holds: the definitions, and the names of the functions and models that can be imported.

Objects stay behind, since their state could be large or secret. Nothing here may keep a `Toolset` from being loaded.
"""

from __future__ import annotations

import inspect
import logging
import pickle

from .._reply import Json
from .bindings import Binding
from .definitions import describe

_log = logging.getLogger("toolcall_parse.tools")


def plain(definition: Json) -> Json:
    """Without the class that `openai.pydantic_function_tool` gives it, which holds a model."""
    return {**definition, "function": dict(definition["function"])} if "function" in definition else definition


def references_to(bindings: dict[str, Binding]) -> dict[str, bytes]:
    """Empty bytes for a tool that has no name to be imported by."""
    return {name: _reference_to(binding.source) for name, binding in bindings.items()}


def bindings_from(references: dict[str, bytes]) -> dict[str, Binding]:
    bindings = {}
    for name, reference in references.items():
        try:
            binding = describe(pickle.loads(reference)).binding
        except Exception:
            binding = None
        if binding:
            bindings[name] = binding
        else:
            _log.warning("the tool %r was unpickled without its code, so only its schema checks a call", name)
    return bindings


def _reference_to(source: object) -> bytes:
    try:
        return pickle.dumps(source) if inspect.isfunction(source) or inspect.isclass(source) else b""
    except (pickle.PicklingError, AttributeError):
        return b""
