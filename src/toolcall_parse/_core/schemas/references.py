"""What a reference points to in a schema as it was written. Nothing is ever fetched.

`referencing` resolves URIs, pointers and anchors. It is told where the identifiers are, because its own search knows
one draft at a time and raises on the loose schemas that servers accept.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import urldefrag, urljoin

from jsonschema_specifications import REGISTRY as METASCHEMAS  # type: ignore[import-untyped]
from referencing import Anchor, Registry, Specification
from referencing.exceptions import Unresolvable

from .shapes import REFERENCES, LinkedSchema, children, standardise

Scope = dict[str, Any]
"""For each name of a dynamic anchor, the outermost schema that declares it on the way to some place."""

_ROOT_URI = "https://tool.invalid/"
# Draft 2019-09's `$recursiveAnchor` is a dynamic anchor without a name, which `"$recursiveRef": "#"` asks for.
_RECURSIVE_ANCHOR = ""
_DRAFTS_WHERE_A_REFERENCE_HIDES_THE_ID = ("draft-03", "draft-04", "draft-06", "draft-07")


class UnknownReferenceError(ValueError):
    def __init__(self, reference: Any) -> None:
        super().__init__(f"the reference {reference!r} is not in it, and is never fetched")


class Document:
    def __init__(self, root: dict[str, Any], id_keyword: str) -> None:
        self._id_keyword = id_keyword
        self._base_uris: dict[int, str] = {}
        self._anchors: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        self._dynamic_anchors: defaultdict[str, Scope] = defaultdict(dict)
        self._registry: Registry[Any] = Registry()
        self._specification: Specification[Any] = Specification(  # type: ignore[call-arg]
            name="any draft",
            id_of=lambda contents: None,
            subresources_of=lambda contents: (),
            anchors_in=self._anchors_in,
            maybe_in_subresource=lambda segments, resolver, subresource: resolver,
        )
        self._add_document(root, _ROOT_URI)

    def enter(self, schema: dict[str, Any], scope: Scope) -> Scope:
        """The scope inside a schema."""
        return self._dynamic_anchors[self._base_uris[id(schema)]] | scope

    def target(self, schema: dict[str, Any], keyword: str, scope: Scope) -> Any:
        """What the reference under one of the schema's keywords points to."""
        reference = schema[keyword]
        if not isinstance(reference, str):
            raise UnknownReferenceError(reference)
        base_uri = self._base_uris[id(schema)]
        uri = _without_fragment(base_uri, reference)
        if uri not in self._registry and uri in METASCHEMAS:
            self._add_document(METASCHEMAS.contents(uri), uri)
        try:
            target = self._registry.resolver(base_uri).lookup(reference).contents
        except (Unresolvable, ValueError, TypeError):  # the last two for a pointer that indexes a list or a scalar
            raise UnknownReferenceError(reference) from None

        if isinstance(target, dict):
            self._adopt(target, uri)
        anchor = reference.partition("#")[2]
        is_dynamic = keyword != "$ref" and self._dynamic_anchors[uri].get(anchor) is target
        if is_dynamic:
            return scope.get(anchor, target)
        return target

    def _add_document(self, root: dict[str, Any], uri: str) -> None:
        self._add_resource(root, uri)
        self._index(root, uri, draft="")
        self._registry = self._registry.crawl()

    def _add_resource(self, schema: dict[str, Any], uri: str) -> None:
        self._registry = self._registry.with_resource(uri, self._specification.create_resource(schema))

    def _index(self, schema: dict[str, Any], base_uri: str, draft: str) -> None:
        draft = str(schema.get("$schema", draft))
        identifier = self._identifier(schema, draft)
        uri = _without_fragment(base_uri, identifier)
        if uri != base_uri:
            self._add_resource(schema, uri)
        self._base_uris[id(schema)] = uri

        resource = self._registry.contents(uri)
        old_style_anchor = identifier.partition("#")[2]
        dynamic_anchor = schema.get("$dynamicAnchor")
        for name in (old_style_anchor, schema.get("$anchor"), dynamic_anchor):
            if isinstance(name, str):
                self._anchors[id(resource)][name] = schema
        if isinstance(dynamic_anchor, str):
            self._dynamic_anchors[uri][dynamic_anchor] = schema
        if schema.get("$recursiveAnchor") is True and schema is resource:
            self._dynamic_anchors[uri][_RECURSIVE_ANCHOR] = schema

        for child in children(schema):
            self._index(child, uri, draft)

    def _identifier(self, schema: dict[str, Any], draft: str) -> str:
        identifier = schema.get(self._id_keyword)
        if not isinstance(identifier, str):
            return ""
        if "$ref" in schema and any(name in draft for name in _DRAFTS_WHERE_A_REFERENCE_HIDES_THE_ID):
            return ""
        return identifier

    def _adopt(self, schema: dict[str, Any], uri: str) -> None:
        """Give a base URI to a schema that lies under no keyword, as `#/components/schemas/Pet` does."""
        if id(schema) not in self._base_uris:
            self._base_uris[id(schema)] = uri
            for child in children(schema):
                self._adopt(child, uri)

    def _anchors_in(self, specification: Specification[Any], resource: Any) -> Iterator[Anchor[Any]]:
        for name, schema in self._anchors[id(resource)].items():
            yield Anchor(name=name, resource=specification.create_resource(schema))  # type: ignore[call-arg]


def _without_fragment(base_uri: str, reference: str) -> str:
    address = reference.partition("#")[0]
    if not address:  # `urljoin` would lose a base such as `urn:uuid:…`
        return base_uri
    return urldefrag(urljoin(base_uri, address)).url


# From a schema as written to standard schemas that refer to each other by name. References are resolved once, before
# anything is rewritten. So a rewrite cannot break a pointer, and the code that reads the result needs no base URI and
# no dynamic scope.

# Scopes can double in number with each dynamic anchor. Schemas in use have one or two.
_MAX_SCOPES = 100

_Bindings = frozenset[tuple[str, int]]
"""A scope in a form that can be hashed."""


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
