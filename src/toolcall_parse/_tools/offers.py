"""What a definition lets a model call. To a model every tool is a function, whatever it is on the wire."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._reply import Address, Json
from .definitions import definition_of

# Anthropic defines these, but the caller runs them, so their calls come as any other.
_DEFINED_BY_SERVER = re.compile(r"(?:bash|text_editor|computer|memory)_\d+")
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
    return definition.get("name") if _DEFINED_BY_SERVER.fullmatch(str(definition.get("type"))) else None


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
