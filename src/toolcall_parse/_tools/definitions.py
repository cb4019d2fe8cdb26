"""Every way to define a tool, turned into OpenAI's, and the functions that a definition offers to a model."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from .._reply import SHAPE_ERRORS, Address, Json, is_hosted, is_of_another_kind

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
    """Less those that cannot be read. A function that is listed with two schemas is checked by neither."""
    functions: dict[str, Json] = {}
    others = []
    for definition in (definition_of(tool) for tool in tools if is_of_another_kind(tool) or is_understood(tool)):
        function = definition.get("function")
        if function is None:
            others.append(definition)
            continue
        first = functions.setdefault(function["name"], definition)["function"]
        if first.get("parameters") != function.get("parameters"):
            first.pop("parameters", None)
    return [*functions.values(), *others]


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
