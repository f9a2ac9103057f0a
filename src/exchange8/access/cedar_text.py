"""Reads a tenant's Cedar before Cedar does, which must never see what could bring a node down.

Cedar recurses on the native stack, so a few thousand brackets or a long chain of `+` ends the
process. It expands `x is T in y` and `x has a.b` by repeating `x`, so one kilobyte of those,
nested, takes gigabytes. `like` is slow on long strings, and validation on one long policy with many
faults. What passes here costs time in proportion to its length. Cedar is given these tokens and not
the text, so the two cannot disagree about where a comment ends.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cedarpy

from exchange8.domain.errors import InputError

MOST_NESTED = 16
MOST_CHAINED = 100
MOST_TOKENS = 2500
LONGEST_TOKEN = 256
_MOST_FAULTS = 5

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r\n]+|//[^\r\n\0]*)
    | (?P<code>"(?:[^"\\\n\0]|\\[^\n\0])*+"|\w+|::|[=!<>]=|&&|\|\||[-+*.,:;<>!@()\[\]{}])
    | .""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_OPENS, _CLOSES = frozenset("([{"), frozenset(")]}")
_OPERATORS = frozenset("+-*.<>!") | {"==", "!=", "<=", ">=", "&&", "||"}
_OPERATORS |= {"if", "in", "is", "has", "like"}
_BEFORE_AN_OPERAND = frozenset({"(", "{", ",", "&&", "||", "if", "then", "else"})
_STRAYS = {
    '"': "this string does not end on its line",
    "?": "a template would never apply; name the principal or the resource",
    "=": "there is no `=`; compare with `==`",
}


class Statement(NamedTuple):
    """One policy."""

    tokens: tuple[str, ...]
    lines: tuple[int, ...]  # of each token

    @property
    def code(self) -> str:
        return " ".join(self.tokens)

    @property
    def label(self) -> str:
        given = self._after("@", "id", "(")
        return next((each.strip('"') for each in given), f"line {self.lines[0]}")

    @property
    def accounts(self) -> set[str]:
        """Those that it names."""
        return {each.strip('"') for each in self._after("Account", "::")}

    @property
    def tells_accounts_apart(self) -> bool:
        """Every policy says `resource` once, in its scope."""
        bare = self.tokens.count("resource") == 1 and ")" in self._after("resource")
        return "context" in self.tokens or not bare

    def _after(self, *these: str) -> Iterator[str]:
        tokens, count = self.tokens, len(these)
        for at, token in enumerate(tokens[:-count]):
            if token == these[0] and tokens[at : at + count] == these:
                yield tokens[at + count]


def statements(text: str) -> Iterator[Statement]:
    """Each is safe to give to Cedar, though it may not be valid."""
    tokens, lines, line = [], [], 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match.lastgroup == "blank":
            line += token.count("\n")
            continue
        if not match.lastgroup:
            raise _fault(line, _STRAYS.get(token, f"{token!a} has no meaning here"))
        if len(token) > LONGEST_TOKEN:
            raise _fault(line, f"a name or a string has at most {LONGEST_TOKEN} characters")
        tokens.append(token)
        lines.append(line)
        if token == ";":
            statement = Statement(tuple(tokens), tuple(lines))
            _check_depth(statement)
            _check_forms(statement)
            yield statement
            tokens, lines = [], []
        elif len(tokens) >= MOST_TOKENS:
            raise _fault(line, f"one policy has at most {MOST_TOKENS} words and signs; split it")
    if tokens:
        raise _fault(lines[-1], "the last policy does not end with `;`")


def validate(text: str, schema: cedarpy.Schema) -> None:
    """Raises the faults of the first policy that has any, with their lines. Call it in a thread."""
    for policy in statements(text):
        if errors := cedarpy.validate_policies(policy.code, schema, release_gil=True).errors:
            if not errors[0].policy_id:  # it did not parse, and Cedar does not say where
                why = _parse_error(policy.tokens)
                raise _fault(_line_of_syntax(policy, why), why)
            whys = {e.error.removeprefix("for policy `policy0`, ")[:300] for e in errors}
            faults = sorted((_line_quoted(policy, why), why) for why in sorted(whys)[:_MOST_FAULTS])
            raise InputError("\n".join(str(_fault(*fault)) for fault in faults))
        if _never_applies(policy, schema):
            cure = 'test an attribute with `hasTag("name")`, and a group with `principal in`'
            raise _fault(policy.lines[0], f"this policy would never apply; {cure}")


def _never_applies(policy: Statement, schema: cedarpy.Schema) -> bool:
    """Cedar only warns of that, and cedarpy drops its warnings. But Cedar does not check what
    follows a condition that is always false, so a last clause of the wrong type then passes."""
    code = " ".join((*policy.tokens[:-1], "when { 0 };"))
    return not cedarpy.validate_policies(code, schema, release_gil=True).errors


def _check_depth(policy: Statement) -> None:
    """An operand is no deeper than the operators beside it, and beside each bracket around it."""
    outer: list[tuple[int, int, int]] = []
    # Within these brackets: since the last comma, the operators and the deepest inner bracket;
    # and the deepest item before that comma.
    operators = inner = deepest = 0
    for token, line in zip(*policy, strict=True):
        if token in _OPERATORS:
            operators += 1
        elif token == ",":
            operators, inner, deepest = 0, 0, max(deepest, operators + inner)
        elif token in _OPENS:
            outer.append((operators + 1, inner, deepest))
            operators = inner = deepest = 0
            if len(outer) > MOST_NESTED:
                raise _fault(line, f"brackets nest at most {MOST_NESTED} deep")
        elif token in _CLOSES and outer:
            closed = max(deepest, operators + inner)
            operators, inner, deepest = outer.pop()
            inner = max(inner, closed)
        if operators + inner > MOST_CHAINED:
            why = f"an expression chains at most {MOST_CHAINED} operators"
            raise _fault(line, f"{why}; use [...].contains(x), or several policies")


def _check_forms(policy: Statement) -> None:
    tokens = ("", "", *policy.tokens, "", "")
    for at, line in enumerate(policy.lines):
        before, left, token, right, after = tokens[at : at + 5]
        if token == "is" and not (
            left in ("principal", "resource") and before in _BEFORE_AN_OPERAND
        ):
            raise _fault(line, "`is` can test only `principal` and `resource` themselves")
        if token == "has" and (right == "(" or after == "."):
            raise _fault(line, "`has` takes one attribute's name")
        if (before, left) == ("Account", "::") and "\\" in token:
            raise _fault(line, "write an account's name without escapes")


def _parse_error(tokens: Sequence[str]) -> str:
    try:
        cedarpy.PolicySet.from_str(" ".join(tokens), release_gil=True)
    except ValueError as error:
        return str(error)[:300]
    return ""


def _line_of_syntax(policy: Statement, why: str) -> int:
    """An unexpected token is the last of the shortest beginning that has the same fault."""
    if not why.startswith("unexpected token"):
        return _line_quoted(policy, why)
    ends = range(1, len(policy.tokens))
    return policy.lines[
        bisect_left(ends, True, key=lambda n: _parse_error(policy.tokens[:n]) == why)
    ]


def _line_quoted(policy: Statement, why: str) -> int:
    """Where the first thing that Cedar quotes is written, or else where the policy starts."""
    words = [token.strip('"') for token in policy.tokens]
    for quoted in *re.findall(r"`(.*?)`", why), why.rpartition(": ")[2]:
        if (word := quoted.removeprefix("Action::").strip('"')) in words:
            return policy.lines[words.index(word)]
    return policy.lines[0]


def _fault(line: int, why: str) -> InputError:
    return InputError(f"line {line}: {why}")
