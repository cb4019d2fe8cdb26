"""From a schema as written to standard schemas that refer to each other by name.

References are resolved once, before anything is rewritten. So a rewrite cannot break a pointer, and the code that reads
the result needs no base URI and no dynamic scope.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .references import Document, Scope, UnknownReferenceError
from .schemas import REFERENCES, standardise

# Scopes can double in number with each dynamic anchor. Schemas in use have one or two.
_MAX_SCOPES = 100

_Bindings = frozenset[tuple[str, int]]
"""A scope in a form that can be hashed."""


@dataclass(frozen=True)
class LinkedSchema:
    root: dict[str, Any]
    targets: dict[str, Any]
    """The schema for every value that a `$ref` has, in the root or in a target."""


def link(schema: dict[str, Any]) -> LinkedSchema:
    """Draft 4 writes `$id` as `id`. Schemas often name no draft or the wrong one, so both spellings are tried."""
    id_keywords = ["$id", "id"]
    draft = str(schema.get("$schema"))
    if "draft-04" in draft or "draft-03" in draft:
        id_keywords.reverse()
    errors = []
    for id_keyword in id_keywords:
        try:
            return _Linker(Document(schema, id_keyword)).link(schema)
        except UnknownReferenceError as error:
            errors.append(error)
    raise errors[0]


class _Linker:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._scopes: set[_Bindings] = set()
        self._names: dict[tuple[int, _Bindings], str] = {}
        self._targets: dict[str, Any] = {}
        self._waiting: list[tuple[str, Any, Scope]] = []

    def link(self, schema: dict[str, Any]) -> LinkedSchema:
        root = self._convert(schema, {})
        while self._waiting:
            name, target, scope = self._waiting.pop()
            self._targets[name] = self._convert(target, scope)
        return LinkedSchema(root, self._targets)

    def _convert(self, schema: Any, outer_scope: Scope) -> Any:
        if not isinstance(schema, dict):
            return schema
        scope = self._document.enter(schema, outer_scope)
        node = dict(schema)
        for keyword in REFERENCES:
            if schema.get(keyword) is not None:
                target = self._document.target(schema, keyword, scope)
                node[keyword] = self._name_of(target, scope, schema[keyword])
        return standardise(node, lambda child: self._convert(child, scope))

    def _name_of(self, target: Any, scope: Scope, reference: str) -> str:
        """A target is converted once for each scope, since its dynamic references depend on that."""
        bindings = frozenset((anchor, id(schema)) for anchor, schema in scope.items())
        self._scopes.add(bindings)
        if len(self._scopes) > _MAX_SCOPES:
            raise ValueError(f"its dynamic anchors combine in more than the limit of {_MAX_SCOPES} ways")
        key = (id(target), bindings)
        if key not in self._names:
            name = reference
            if name in self._targets:  # the same text, under another base URI or in another scope
                name = f"{reference} ({len(self._targets)})"
            self._names[key] = name
            self._targets[name] = None
            self._waiting.append((name, target, scope))
        return self._names[key]
