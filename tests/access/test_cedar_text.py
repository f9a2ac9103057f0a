"""Were a guard here to fail, Cedar would end the test run, or never return."""

import pytest

from exchange8.access.cedar_text import MOST_CHAINED, MOST_NESTED, validate
from exchange8.access.policy import Action
from exchange8.access.rules import PARSED_SCHEMA
from exchange8.domain.errors import InputError
from tests.access.firm import INTERNS, RESTRICTED, holder, keep_out, policy_of


def when(condition):
    return f"permit (principal, action, resource)\nwhen {{ {condition} }};"


def nested(form, times, inner):
    for _ in range(times):
        inner = form.replace("X", inner)
    return inner


def fault(text):
    with pytest.raises(InputError) as raised:
        validate(text, PARSED_SCHEMA)
    return str(raised.value)


EITHER = "then principal else principal)"
HARMFUL = {
    "a long sum": ("1" + "+1" * 100_000, "at most 2500 words"),
    "many faults": (f"[{'principal.nothing, ' * 10_000}]", "at most 2500 words"),
    "brackets": ("(" * 1000 + "true" + ")" * 1000, "brackets nest at most 16"),
    "sets": ("[" * 2000, "brackets nest at most 16"),
    "records": ("{a:" * 500, "brackets nest at most 16"),
    "sum": ("1" + "+1" * 1000 + " == 1", "chains at most 100"),
    "attributes": ("principal" + ".a" * 1000, "chains at most 100"),
    "indexes": ("principal" + '["a"]' * 500, "chains at most 100"),
    "ifs": ("if true then true else " * 300 + "true", "chains at most 100"),
    "clauses": ("true } when { " * 300 + "true", "chains at most 100"),
    "chains in brackets": (nested("(X" + "+1" * 90 + ")", 10, "1"), "chains at most 100"),
    "chains in lists": (nested("[X, 1]" + ".a" * 90, 10, "1"), "chains at most 100"),
    "is in": (nested(f'(if X is User in Group::"g" {EITHER}', 14, "principal"), "`is` can test"),
    "is on an attribute": ('context.principal is User in Group::"g"', "`is` can test"),
    "has": (nested(f"(if X has a.b.c.d {EITHER}", 14, "principal"), "`has` takes one"),
    "like": (f'"{"a" * 10_000}" like "*{"a" * 5000}b"', "at most 256 characters"),
    "after a return": ("true //\r" + "(" * 2000, "brackets nest at most 16"),
    "after slashes": ('"//" == ' + "(" * 2000, "brackets nest at most 16"),
    "after a quote": ('"\\"" == ' + "(" * 2000, "brackets nest at most 16"),
    "an escaped name": ('resource == Account::"\\u{41}"', "without escapes"),
}


@pytest.mark.parametrize("name", HARMFUL)
def test_what_would_crash_stall_or_mislead_is_refused_with_its_line(name):
    condition, why = HARMFUL[name]
    found = fault(when(condition))
    assert found.startswith("line 2: ")
    assert why in found


@pytest.mark.parametrize(
    "condition",
    [
        "(" * (MOST_NESTED - 1) + "true" + ")" * (MOST_NESTED - 1),
        "0" + "+0" * (MOST_CHAINED - 3) + " == 0",
        nested("(X" + " && true" * 5 + ")", MOST_NESTED - 1, "true"),
        "[" + ", ".join(f'User::"u{n}"' for n in range(500)) + ', User::"ann"].contains(principal)',
        'principal is User && (principal is User in Group::"g" || principal has roles)',
        '"; ((( //" != "" // ; " (((\n',
    ],
    ids=range(6),
)
def test_what_is_within_the_limits_is_evaluated(condition):
    validate(when(condition), PARSED_SCHEMA)
    assert policy_of(when(condition), seeded=False).grant(holder(), Action.OPERATE, "paper")


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (when("(true) &&\n\n(true || )"), "line 4: unexpected token `)`"),
        (when("true &&\nprincipal.desk == 1"), "line 3: attribute `desk` on entity type `User`"),
        (when('\nprincipal.organisation = "x"'), "line 3: there is no `=`"),
        (when('"never ends'), "line 2: this string does not end"),
        (when("true // \0\n"), "line 2: '\\x00' has no meaning"),
        (when("true")[:-1], "line 2: the last policy does not end with `;`"),
        ("permit (principal == ?principal, action, resource);", "line 1: a template would never"),
        (
            'forbid (principal,\naction == Action::"trade", resource);',
            "line 2: unrecognized action",
        ),
        ("allow (principal, action, resource);", "line 1: invalid policy effect"),
        (";", "line 1: unexpected token `;`"),
    ],
)
def test_a_fault_names_its_line(text, why):
    assert why in fault(text)


@pytest.mark.parametrize(
    "clause",
    [
        'when { principal has desk && principal.desk == "7" }',
        "when { resource has restricted }",
        'when { principal == Group::"interns" }',
        'when { resource in Group::"interns" }',
        "unless { principal is User }",
    ],
)
def test_a_forbid_that_could_never_apply_is_refused(clause):
    text = f"{INTERNS}forbid (principal, action, resource)\n{clause};"
    line = INTERNS.count("\n") + 1
    assert fault(text).startswith(f"line {line}: this policy would never apply")


def test_lines_count_from_the_start_of_the_set():
    sound = INTERNS + RESTRICTED + keep_out("bob", "A")
    validate(sound, PARSED_SCHEMA)
    assert fault(sound + when("nobody")).startswith("line 11: ")
