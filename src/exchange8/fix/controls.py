"""What an operator may do to a session."""

from exchange8.domain.core import Audit, Effects
from exchange8.domain.errors import Code, Refusal
from exchange8.fix.events import Enable, EndSession, SessionCommand, SetSequence
from exchange8.fix.session import Session

_HIGHEST_NUMBER = 10**17  # leaves room to count on within the 18 digits that are read


def carry_out(command: SessionCommand, session: Session, now_ns: int, out: Effects) -> None:
    """Raises a Refusal before it has done any of it."""
    session.review(now_ns, out)  # a reset that is due must not come after, and undo it
    before = _standing(session)
    if isinstance(command, Enable):
        action = "enable" if command.enabled else "disable"
        _enable(session, command.enabled, out)
    elif isinstance(command, EndSession):
        action = "logout"
        session.log_out("logged out by an operator", now_ns, out)
    else:
        action = "set_sequence"
        _check(command, session, now_ns)
        _set_numbers(command, session, now_ns, out)
    session.review(now_ns, out)
    after = _standing(session)
    out.audits.append(Audit(command.actor, f"session:{action}", command.session, before, after))


def _enable(session: Session, enabled: bool, out: Effects) -> None:
    session.row.enabled = enabled
    if enabled:
        session.dialling.start_afresh()
    out.rows.append(session.row)


def _set_numbers(command: SetSequence, session: Session, now_ns: int, out: Effects) -> None:
    """For a session that is disconnected. Outside its hours, they are the next day's."""
    session.renumber(
        None if command.next_out == session.row.next_out else command.next_out,
        None if command.next_in == session.row.next_in else command.next_in,
        out,
    )
    if session.days and session.days.closed(now_ns):
        session.days.keep_for_next_day(now_ns, out)


def _check(command: SetSequence, session: Session, now_ns: int) -> None:
    numbers = {"next_out": command.next_out, "next_in": command.next_in}
    given = {name: number for name, number in numbers.items() if number is not None}
    if not given:
        raise Refusal(Code.REQUEST_INVALID, "give next_out, next_in or both")
    for name, number in given.items():
        if not 1 <= number <= _HIGHEST_NUMBER:
            raise Refusal(Code.REQUEST_INVALID, f"{name} must be from 1 to {_HIGHEST_NUMBER}")
    if session.row.link:
        raise Refusal(Code.CONFLICT, f"{command.session} is connected; disable it first")
    if session.days and session.days.closed(now_ns) and given != numbers:
        why = "is outside its hours, so these numbers replace the next day's reset; give both"
        raise Refusal(Code.CONFLICT, f"{command.session} {why}")


def _standing(session: Session) -> dict[str, object]:
    row = session.row
    return {
        "enabled": row.enabled,
        "state": row.state.value,
        "next_out": row.next_out,
        "next_in": row.next_in,
    }
