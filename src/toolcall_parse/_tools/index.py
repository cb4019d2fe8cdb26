"""What the parser and a turn ask of the offered tools: each one by its name, with its schema compiled."""

from __future__ import annotations

import copy
import json
import logging
import marshal
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from .._reply import Address, Json
from .._text.caches import cached
from .definitions import Offer, aliases_of, is_understood, name_of_built_in, offers_in, usable_definitions
from .names import Names
from .shapes import Shape
from .validation import UNUSABLE, Validator, usable_part, validator_for

OwnCheck = Callable[[str], str | None]
"""A Python tool's own validators. From the arguments as JSON to why they are invalid."""

_LARGE_SCHEMA = 20_000
_log = logging.getLogger("toolcall_parse.tools")


class Tool:
    """Its schema is compiled when a call first needs it. Of an agent's many tools, few are ever called."""

    def __init__(self, name: str, parameters: Any) -> None:
        self._name = name
        self._parameters = parameters

    def prepare(self) -> None:
        """A large schema can take seconds, which must not happen between two chunks of a stream."""
        if len(marshal.dumps(self._parameters)) > _LARGE_SCHEMA:
            _ = self.validator

    def compile(self) -> None:
        """For a caller who is to hear now of a schema that cannot be used."""
        try:
            self.validator = validator_for(self._parameters)
        except UNUSABLE as error:
            raise ValueError(f"the schema of tool {self._name!r} cannot be used: {error}") from None

    @cached_property
    def validator(self) -> Validator:
        try:
            return validator_for(self._parameters)
        except UNUSABLE as error:  # one bad reference must not let every other argument through
            warning = "calls to the tool %r are only partly checked, since its schema cannot be used: %s"
            _log.warning(warning, self._name, error)
            return Validator(usable_part(self._parameters))

    @cached_property
    def shape(self) -> Shape:
        return self.validator.shape


class ToolIndex:
    has_unseen_tools = False
    """The server knows more tools than these, so its own call to another name may be right."""
    own_checks: Mapping[str, OwnCheck] = {}

    def __init__(self, definitions: list[Json]) -> None:
        """They must not change afterwards."""
        self.by_name: dict[str, Tool] = {}
        self.functions: list[Json] = []
        """Each tool as a model is shown it."""
        self.addresses: dict[str, Address] = {}
        self.hosted = [definition for definition in definitions if not offers_in(definition)]
        """Those that the server runs itself."""
        offers = [offer for definition in definitions for offer in offers_in(definition)]
        for offer in sorted(offers, key=lambda offer: offer.address is not None):
            self._add(offer)
        for name in filter(None, map(name_of_built_in, self.hosted)):
            self.by_name.setdefault(name, Tool(name, {}))
        self.names = Names(self.by_name, aliases_of(self.addresses, self.by_name))

    def _add(self, offer: Offer) -> None:
        name = offer.function["name"]
        if name in self.by_name:
            if offer.address:  # a plain function keeps the name
                return
            raise ValueError(f"two tools are named {name!r}")
        self.by_name[name] = Tool(name, offer.function.get("parameters") or {})
        self.functions.append(offer.function)
        if offer.address:
            self.addresses[name] = offer.address

    @cached_property
    def has_references(self) -> bool:
        return "'$ref'" in str(self.functions)

    def find(self, written: str) -> Tool | None:
        """The tool that a written name means."""
        return self.by_name.get(written) or self.by_name.get(self.names.resolve(written) or "")

    def with_aliases(self, aliases: Mapping[str, str]) -> ToolIndex:
        """For a server that was given other names. Each of those leads to the tool's own."""
        changed = copy.copy(self)
        changed.names = Names(self.by_name, {**self.names.aliases, **aliases})
        return changed

    def with_unseen_tools(self) -> ToolIndex:
        changed = copy.copy(self)
        changed.has_unseen_tools = True
        return changed

    def with_own_checks(self, checks: Mapping[str, OwnCheck]) -> ToolIndex:
        changed = copy.copy(self)
        changed.own_checks = checks
        return changed


def lenient_index(tools: list[Json]) -> ToolIndex:
    """For a request on its way, which a tool that only we cannot use must not fail."""
    return _lenient_from_data(as_data(tools))


@cached
def _lenient_from_data(data: bytes) -> ToolIndex:
    tools = marshal.loads(data)
    index = ToolIndex(usable_definitions(tools))
    index.has_unseen_tools = not all(map(is_understood, tools))
    for tool in index.by_name.values():
        tool.prepare()
    return index


def as_data(tools: list[Json]) -> bytes:
    """Equal lists give equal bytes, far more quickly than as JSON."""
    try:
        return marshal.dumps(tools, 2)
    except ValueError:  # a subclass, such as that of the number 0.10, which keeps its digits
        return marshal.dumps(json.loads(json.dumps(tools, default=dict)), 2)
