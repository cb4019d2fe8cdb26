"""The offered tools, as the parser and a turn ask for them: each one by its name, with its schema compiled."""

from __future__ import annotations

import copy
import json
import logging
import marshal
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..caches import cached
from ..reply import SHAPE_ERRORS, Address, Json, is_hosted, is_of_another_kind
from .names import Names
from .shapes import Shape
from .validation import UNUSABLE, Validator, usable_part, validator_for

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
PLAIN_KEYS = ("name", "description", "strict")


def definition_of(tool: Mapping[str, Any]) -> Json:
    given = tool.get("function")
    if isinstance(given, Mapping):
        function = copy.copy(given) if hasattr(given, "model") else dict(given)  # the SDK's `parse` needs its class
        definition = {"type": "function", **tool, "function": function}
    elif is_of_another_kind(tool) or (tool.get("type") in ("custom", "namespace") and "input_schema" not in tool):
        return dict(tool)
    else:
        fields = {key: tool.get(key) for key in PLAIN_KEYS}
        fields["parameters"] = next((tool[key] for key in SCHEMA_KEYS if key in tool), None)
        function = {key: value for key, value in fields.items() if value is not None}
        definition = {"type": "function", "function": function}
    if not isinstance(function.get("name"), str) or not function["name"]:
        raise ValueError(f"a tool has no name: {repr(tool)[:80]}")
    return definition


# What a definition lets a model call. To a model every tool is a function, whatever it is on the wire.

_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
    "additionalProperties": False,
}


class Offer(NamedTuple):
    function: Json
    address: Address | None = None


def offers_in(definition: Json) -> list[Offer]:
    """None for a tool that the server runs itself."""
    if "function" in definition:
        return [Offer(definition["function"])]
    if definition.get("type") == "custom":
        return _free_text(definition.get("custom") or definition)
    if definition.get("type") == "namespace":
        return [offer for tool in definition.get("tools") or () for offer in _member(tool, definition["name"])]
    return []


def name_of_built_in(definition: Json) -> str | None:
    """Of a tool that the caller runs, and whose schema only the server knows."""
    return definition.get("name") if is_of_another_kind(definition) and not is_hosted(definition) else None


def is_understood(tool: Json) -> bool:
    """Whether we can tell the name of each call that it leads to."""
    try:
        definition = definition_of(tool)
        return bool(offers_in(definition) or name_of_built_in(definition))
    except SHAPE_ERRORS:
        return False


def usable_definitions(tools: list[Json]) -> list[Json]:
    """Less those that cannot be read. A function that is listed with several schemas takes what any of them does."""
    functions: dict[str, Json] = {}
    schemas: dict[str, list[Any]] = {}
    others = []
    for definition in (definition_of(tool) for tool in tools if is_of_another_kind(tool) or is_understood(tool)):
        function = definition.get("function")
        if function is None:
            others.append(definition)
            continue
        first = functions.setdefault(function["name"], definition)["function"]
        listed = schemas.setdefault(function["name"], [])
        if function.get("parameters") not in listed:
            listed.append(function.get("parameters"))
        if len(listed) > 1:
            first["parameters"] = _any_of(listed)
    return [*functions.values(), *others]


def _any_of(schemas: list[Any]) -> Json:
    """An `$id` keeps a branch's references pointing into that branch."""
    branches = []
    for number, schema in enumerate(schemas):
        branch = schema if isinstance(schema, dict) and schema else {"additionalProperties": True}
        branches.append({"$id": f"branch{number}", **branch} if "$ref" in str(branch) else branch)
    return {"anyOf": branches}


def aliases_of(addresses: Mapping[str, Address], names: Collection[str]) -> dict[str, str]:
    """Servers flatten a namespace in their own ways, and models drop it. A name that fits two tools means none."""
    pairs = []
    for flat, address in addresses.items():
        if address.namespace:
            stem = address.namespace.rstrip("_")
            spellings = {address.name, f"{address.namespace}.{address.name}", f"{stem}__{address.name}"}
            pairs += [(spelling, flat) for spelling in spellings if spelling not in names]
    uses = Counter(spelling for spelling, _ in pairs)
    return {spelling: flat for spelling, flat in pairs if uses[spelling] == 1}


def _member(tool: Json, namespace: str) -> list[Offer]:
    offers = []
    for offer in offers_in(definition_of(tool)):
        address = (offer.address or Address(offer.function["name"]))._replace(namespace=namespace)
        offers.append(Offer({**offer.function, "name": address.flat}, address))
    return offers


def _free_text(tool: Json) -> list[Offer]:
    if not isinstance(tool.get("name"), str):
        return []
    form = tool.get("format") or {}
    grammar = (form.get("grammar") or form).get("definition")
    description = [tool.get("description"), grammar and f"The input must follow this grammar:\n{grammar}"]
    function = {"name": tool["name"], "description": "\n".join(filter(None, description)), "parameters": _FREE_TEXT}
    return [Offer(function, Address(tool["name"], is_custom=True))]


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
