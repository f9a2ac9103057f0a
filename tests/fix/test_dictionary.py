import pytest

from exchange8.domain.errors import InputError
from exchange8.fix.dictionary import MAX_BYTES, Dictionary
from tests.fix.venue_dictionary import XML


def test_components_are_expanded_and_require_their_fields_only_if_they_are_required():
    bodies = Dictionary.parse(XML).bodies
    assert (bodies["8"].required, bodies["W"].required) == (("11",), ("55",))
    parties = bodies["8"].groups["453"]
    assert (list(parties.places), list(parties.groups)) == (["448", "452", "58", "802"], ["802"])


def test_tags_and_values_have_their_names():
    dictionary = Dictionary.parse(XML)
    assert (dictionary.name_of("54"), dictionary.name_of("9999")) == ("T54", None)
    asked = ("54", "1"), ("18", "G 1"), ("35", "W"), ("54", "9"), ("9999", "1")
    meanings = [dictionary.meaning_of(tag, value) for tag, value in asked]
    assert meanings == ["IS_1", "IS_G, IS_1", "Book", None, None]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("</fix>", "", "it is not XML: no element found: line"),
        ("<fix ", "<?xml version='1.0' encoding='nonsense'?><fix ", "it is not XML"),
        ("fix", "html", "the root element is <html>"),
        (" minor='4'", "", "<fix major='4'> has no minor"),
        ("trailer>", "footer>", "has no <trailer>"),
        ("number='55'", "number='x'", "'T55' has the number 'x'"),
        ("number='55'", "number='11'", "repeats a name or a number"),
        ("name='T55' type", "name='Symbol' type", "uses the field 'T55', which is not in <fields>"),
        ("name='Parties'>", "name='People'>", "Report uses 'Parties', which is not in"),
        ("msgtype='W'", "msgtype='8'", "two messages have the msgtype '8'"),
        ("<field name='T523' required='N'/>", "", "the group 'T802' of T453 has no fields"),
        ("<field name='T523'", "<feild name='T523'", "T802 holds a <feild>"),
        ("<field name='T523'", "<component name='Parties'", "'Parties' includes itself"),
    ],
)
def test_a_fault_is_named(old, new, why):
    with pytest.raises(InputError, match=why):
        Dictionary.parse(XML.replace(old.encode(), new.encode()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_cannot_be_declared(encoding):
    with pytest.raises(InputError, match="DOCTYPE"):
        Dictionary.parse(f"<!DOCTYPE fix [<!ENTITY a 'aaaa'>]>{XML.decode()}".encode(encoding))


def test_a_huge_file_is_refused():
    with pytest.raises(InputError, match="8 MiB at most"):
        Dictionary.parse(XML + b" " * MAX_BYTES)


@pytest.mark.parametrize(("depth", "width", "why"), [(2000, 1, "32 deep"), (9, 10, "expand to")])
def test_components_cannot_make_a_small_file_enormous(depth, width, why):
    uses = [f"<component name='C{n}'/>" for n in range(depth + 1)]
    chain = "".join(
        f"<component name='C{n}'>{uses[n + 1] * width}</component>" for n in range(depth)
    )
    xml = XML.decode().replace("<components>", f"<components>{chain}{uses[-1]}")
    with pytest.raises(InputError, match=why):
        Dictionary.parse(xml.replace("<header>", f"<header>{uses[0]}").encode())
