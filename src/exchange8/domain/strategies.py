"""Strategy codes: nine digits, `DD C LLLL PP`, that name an option for each phase."""

from msgspec import Struct

from exchange8.domain.config import Config, OptionType, Token
from exchange8.domain.errors import Code, Refusal
from exchange8.domain.units import to_units

CODE_DIGITS = 9

_MODES = {"0": (False, False), "1": (True, False), "2": (False, True), "3": (True, True)}


class VenueList(Struct, frozen=True):
    """An option with its tokens looked up. An order keeps the ones it started with."""

    code: str
    tokens: tuple[Token, ...]
    price_factor: int
    by_charge: bool
    rest_ms: int


class Strategy(Struct, frozen=True):
    code: str
    dark: VenueList | None
    spray: bool
    sequential: bool
    lit: VenueList | None
    post: VenueList | None  # none is the home book


def resolve_strategy(name_or_code: str, config: Config) -> Strategy:
    """Look up a code, or a name for one. A refusal names the part at fault."""
    code = config.strategies.get(name_or_code, name_or_code)
    if not (code.isascii() and code.isdigit()):
        names = ", ".join(config.strategies) or "none is configured"
        raise _invalid(code, f"it is neither nine digits nor a strategy's name ({names})")
    if fault := length_fault(code):
        raise _invalid(code, fault)
    if code[2] not in _MODES:
        raise _invalid(code, f"the mode, its third digit, is {code[2]} and must be 0, 1, 2 or 3")
    spray, sequential = _MODES[code[2]]
    dark = _option(code, "dark", code[:2], config)
    lit = _option(code, "lit", code[3:7], config)
    if code[2] == "0" and lit and lit.tokens:
        raise _invalid(code, f"mode 0 has no lit phase, but lit option {lit.code} lists venues")
    return Strategy(code, dark, spray, sequential, lit, _option(code, "post", code[7:], config))


def length_fault(digits: str) -> str | None:
    """Why these digits are too few or too many for a code, if they are."""
    if len(digits) == CODE_DIGITS:
        return None
    fault = f"its length is {len(digits)} digits, not {CODE_DIGITS}"
    if len(digits) > CODE_DIGITS:
        return fault
    return (
        f"{fault}. If a spreadsheet dropped the leading zeros of {digits.zfill(CODE_DIGITS)}, "
        "format the column as text and type them again"
    )


def _option(code: str, kind: OptionType, part: str, config: Config) -> VenueList | None:
    if not int(part):
        return None
    option = next((o for o in config.options if o.type == kind and o.code == part), None)
    if option is None:
        raise _invalid(code, f"{kind} option {part} is not configured")
    if option.status == "D":
        raise _invalid(code, f"{kind} option {part} is disabled")
    tokens = {token.token: token for token in config.tokens}
    return VenueList(
        part,
        tuple(tokens[name] for name in option.tokens),
        to_units(option.price_factor),
        option.dynamic_seq,
        option.rest_ms,
    )


def _invalid(code: str, why: str) -> Refusal:
    return Refusal(Code.STRATEGY_CODE_INVALID, f"strategy {code[:40]!r} is invalid: {why}")
