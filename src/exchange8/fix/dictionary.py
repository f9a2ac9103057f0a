"""A data dictionary in QuickFIX's XML format, which is how venues publish their messages."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from msgspec import Struct

from exchange8.domain.errors import InputError
from exchange8.fix import tags

MAX_BYTES = 8 << 20
_MAX_DEPTH = 32
# Components that each include the next one twice make a small file stand for an enormous one.
_MAX_MEMBERS = 500_000


class Definition(Struct, frozen=True):
    name: str
    type: str
    values: dict[str, str]  # those that are allowed, with their descriptions; empty if any is

    def parts(self, value: str) -> list[str]:
        """The value as `values` would list it: some types hold several, and 007 is 7."""
        if self.type.startswith("MULTIPLE"):
            return value.split(" ")
        if self.type == "INT" and value not in self.values:
            return [value.lstrip("0") or "0"]
        return [value]

    def allows(self, value: str) -> bool:
        return all(part in self.values for part in self.parts(value))


class Layout(Struct, frozen=True):
    """The fields of a header, a body, a trailer or one entry of a group, with no components."""

    places: dict[str, int]  # by tag. In a group, the one in place 0 begins each entry
    required: tuple[str, ...]
    groups: dict[str, "Layout"]  # by the tag that counts the entries


class Dictionary(Struct, frozen=True):
    begin_string: str
    fields: dict[str, Definition]  # by tag
    header: Layout
    trailer: Layout
    bodies: dict[str, Layout]  # by MsgType

    @classmethod
    def parse(cls, xml: bytes) -> "Dictionary":
        root = _tree(xml)
        if root.tag != "fix":
            raise InputError(f"the root element is <{root.tag[:40]}>, and a dictionary's is <fix>")
        version = f"{root.get('type', 'FIX')}.{_get(root, 'major')}.{_get(root, 'minor')}"
        fields = _definitions(_section(root, "fields"))
        layouts = _Layouts(fields, root.iterfind("components/component"))
        bodies = {}
        for message in _section(root, "messages").iterfind("message"):
            kind, name = _get(message, "msgtype"), _get(message, "name")
            if kind in bodies:
                raise InputError(f"two messages have the msgtype {kind!r}")
            bodies[kind] = layouts.of(message, (name,))
            if tags.MSG_TYPE in fields:  # venues add a message and forget to list its type
                fields[tags.MSG_TYPE].values[kind] = name
        header, trailer = (layouts.of(_section(root, n), (n,)) for n in ("header", "trailer"))
        return cls(version, fields, header, trailer, bodies)

    def name_of(self, tag: str) -> str | None:
        definition = self.fields.get(tag)
        return definition.name if definition else None

    def meaning_of(self, tag: str, value: str) -> str | None:
        """The description of a value, as the dictionary spells it."""
        if (definition := self.fields.get(tag)) is None:
            return None
        meanings = [definition.values.get(part, "") for part in definition.parts(value)]
        return ", ".join(meanings) if all(meanings) else None

    def __repr__(self) -> str:
        return f"<{self.begin_string} dictionary of {len(self.fields)} fields>"


class _Layouts:
    """Replaces names by tags, and components by their members."""

    def __init__(self, fields: dict[str, Definition], components: Iterator[Element]) -> None:
        self._tags = {definition.name: tag for tag, definition in fields.items()}
        self._components = {_get(component, "name"): component for component in components}
        self._members = 0

    def of(self, parent: Element, path: tuple[str, ...]) -> Layout:
        places: dict[str, int] = {}
        required, groups = [], {}
        for tag, needed, entry in self._expand(parent, True, path):
            places.setdefault(tag, len(places))
            if needed:
                required.append(tag)
            if entry:
                groups[tag] = entry
        return Layout(places, tuple(required), groups)

    def _expand(
        self, parent: Element, needed: bool, path: tuple[str, ...]
    ) -> Iterator[tuple[str, bool, Layout | None]]:
        if len(path) > _MAX_DEPTH:
            raise InputError(f"{path[0]} nests groups and components over {_MAX_DEPTH} deep")
        for member in parent:
            self._members += 1
            if self._members > _MAX_MEMBERS:
                raise InputError(f"its components expand to over {_MAX_MEMBERS} fields")
            name = _get(member, "name")
            required = needed and member.get("required", "N").upper() == "Y"
            if member.tag == "component":
                yield from self._expand(self._component(name, path), required, (*path, f"<{name}>"))
            elif member.tag not in ("field", "group"):
                raise InputError(f"{path[-1]} holds a <{member.tag[:40]}>, which means nothing")
            elif name not in self._tags:
                raise InputError(f"{path[-1]} uses the field {name!r}, which is not in <fields>")
            elif member.tag == "field":
                yield self._tags[name], required, None
            elif (entry := self.of(member, (*path, name))).places:
                yield self._tags[name], required, entry
            else:
                raise InputError(f"the group {name!r} of {path[-1]} has no fields")

    def _component(self, name: str, path: tuple[str, ...]) -> Element:
        if f"<{name}>" in path:
            raise InputError(f"the component {name!r} includes itself")
        if name not in self._components:
            raise InputError(f"{path[-1]} uses {name!r}, which is not in <components>")
        return self._components[name]


def _definitions(section: Element) -> dict[str, Definition]:
    fields: dict[str, Definition] = {}
    names = set()
    for field in section.iterfind("field"):
        name, number = _get(field, "name"), _get(field, "number")
        tag = number.lstrip("0")
        if not (tag.isascii() and tag.isdigit()):
            raise InputError(f"the field {name!r} has the number {number[:40]!r}, not 1 or more")
        if tag in fields or name in names:
            raise InputError(f"the field {name!r}, number {tag}, repeats a name or a number")
        names.add(name)
        values = {_get(v, "enum"): v.get("description", "") for v in field.iterfind("value")}
        fields[tag] = Definition(name, _get(field, "type").upper(), values)
    return fields


def _tree(xml: bytes) -> Element:
    def refuse_doctype(*_: object) -> None:
        raise InputError("a dictionary may not have a DOCTYPE, whose entities could be any size")

    if len(xml) > MAX_BYTES:
        raise InputError(f"a dictionary may be {MAX_BYTES >> 20} MiB at most")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(xml, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two for an encoding
        raise InputError(f"it is not XML: {error}") from None
    return builder.close()


def _section(root: Element, name: str) -> Element:
    if (section := root.find(name)) is None:
        raise InputError(f"the dictionary has no <{name}>")
    return section


def _get(element: Element, attribute: str) -> str:
    if not (value := element.get(attribute)):
        known = "".join(f" {k}={v[:40]!r}" for k, v in list(element.attrib.items())[:3])
        raise InputError(f"<{element.tag[:40]}{known}> has no {attribute}")
    return value
