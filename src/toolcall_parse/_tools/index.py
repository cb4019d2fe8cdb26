"""What the parser and a turn ask of the offered tools: each one by its name, with its schema compiled."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from .._reply import Address, Json
from .bindings import Binding
from .definitions import Offer, aliases_of, name_of_built_in, offers_in
from .names import Names
from .schemas import REFERENCES, LinkedSchema, standardise
from .shapes import Shapes
from .validation import Validator

UNUSABLE = (ValueError, TypeError, RecursionError)
"""What compiling a schema raises if it cannot be used."""


class Tool:
    def __init__(self, schema: Any) -> None:
        if not isinstance(schema, dict):
            raise ValueError("its parameters are not an object")
        self.schema = _linked(schema)
        shapes = Shapes(self.schema.targets)
        self.shape = shapes.of(self.schema.root)
        self.validator = Validator(self.schema, shapes)


def _linked(schema: Json) -> LinkedSchema:
    text = str(schema)
    if not any(keyword in text for keyword in REFERENCES):
        return LinkedSchema(_standardised(schema), {})
    from .references import link  # `referencing` is slow to import

    return link(schema)


def _standardised(schema: Any) -> Any:
    return standardise(schema, _standardised) if isinstance(schema, dict) else schema


class ToolIndex:
    has_unseen_tools = False
    """The server knows more tools than these, so its own call to another name may be right."""

    def __init__(self, definitions: list[Json], compile_tool: Callable[[str, str], Tool]) -> None:
        self.by_name: dict[str, Tool] = {}
        self.functions: list[Json] = []
        """Each tool as a model is shown it."""
        self.addresses: dict[str, Address] = {}
        self.bindings: dict[str, Binding] = {}
        """For the tools that are written in Python."""
        self.hosted = [definition for definition in definitions if not offers_in(definition)]
        """Those that the server runs itself."""
        offers = [offer for definition in definitions for offer in offers_in(definition)]
        for offer in sorted(offers, key=lambda offer: offer.address is not None):
            self._add(offer, compile_tool)
        for name in filter(None, map(name_of_built_in, self.hosted)):
            self.by_name.setdefault(name, compile_tool(name, "{}"))
        self.names = Names(self.by_name, aliases_of(self.addresses, self.by_name))

    def _add(self, offer: Offer, compile_tool: Callable[[str, str], Tool]) -> None:
        name = offer.function["name"]
        if name in self.by_name:
            if offer.address:  # a plain function keeps the name
                return
            raise ValueError(f"two tools are named {name!r}")
        try:
            self.by_name[name] = compile_tool(name, json.dumps(offer.function.get("parameters") or {}))
        except UNUSABLE as error:
            raise ValueError(f"the schema of tool {name!r} cannot be used: {error}") from None
        self.functions.append(offer.function)
        if offer.address:
            self.addresses[name] = offer.address

    @cached_property
    def has_references(self) -> bool:
        return "'$ref'" in str(self.functions)

    def find(self, written: str) -> Tool | None:
        """The tool that a written name means."""
        return self.by_name.get(written) or self.by_name.get(self.names.resolve(written) or "")
