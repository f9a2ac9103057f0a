"""A session against its schedule: whether it may run, and which day its numbers belong to."""

from datetime import date

from exchange8.domain.core import Break, Effects
from exchange8.domain.schedules import Schedule, SessionDay
from exchange8.domain.units import SECOND
from exchange8.fix.rows import SessionRow

# How far the peer's clock may be from ours. Where one day follows straight on another, a Logon
# this near the turn might find one side reset and the other not, so none is exchanged.
SKEW_NS = 10 * SECOND


class Days:
    """The row keeps its day's end as well as its date, which a changed schedule may not share."""

    def __init__(self, schedule: Schedule, row: SessionRow) -> None:
        self._schedule = schedule
        self._row = row

    def adopt(self, now_ns: int, out: Effects) -> None:
        """A new or changed schedule takes the numbers as they are, unless their day is over."""
        row = self._row
        if row.session_date:
            stored = self._schedule.on(date.fromisoformat(row.session_date))
            if stored.end_ns == row.day_ends_ns or self.have_turned(now_ns):
                return
        self._claim(self._schedule.latest(now_ns), out)

    def have_turned(self, now_ns: int) -> bool:
        """Has a day started since the one that the numbers belong to?"""
        day, row = self._schedule.latest(now_ns), self._row
        return day.start_ns >= row.day_ends_ns and day.date.isoformat() != row.session_date

    def closed(self, now_ns: int) -> bool:
        return now_ns >= self._schedule.latest(now_ns).end_ns

    def take_logons(self, now_ns: int) -> bool:
        first_ns, last_ns = self._logon_window(now_ns)
        return first_ns <= now_ns < last_ns

    def next_change(self, now_ns: int) -> int:
        day, following = self._schedule.latest(now_ns), self._schedule.following(now_ns)
        moments = (*self._logon_window(now_ns), day.end_ns, following.start_ns)
        return min(moment for moment in moments if moment > now_ns)

    def note_reset(self, now_ns: int, out: Effects) -> None:
        """A peer whose clock is ahead resets just before a day starts. That reset is the day's."""
        self._claim(self._schedule.latest(now_ns + SKEW_NS), out)

    def keep_for_next_day(self, now_ns: int, out: Effects) -> None:
        self._claim(self._schedule.following(now_ns), out)

    def report_loss(self, now_ns: int, out: Effects) -> None:
        """A gap that is open when its day ends can never be filled."""
        row = self._row
        if row.seen_to >= row.next_in:
            subject = f"{row.session}/{row.generation}/{row.next_in}"
            detail = (
                f"{row.session}'s day ended with a gap between messages {row.next_in} and "
                f"{row.seen_to}; compare the day's trades with the venue's record"
            )
            out.rows += (Break("messages_lost", subject, detail, now_ns), row)
            row.seen_to = 0

    def _logon_window(self, now_ns: int) -> tuple[int, int]:
        day = self._schedule.latest(now_ns)
        before, after = self._schedule.latest(day.start_ns - 1), self._schedule.following(now_ns)
        return max(day.start_ns, before.end_ns + SKEW_NS), min(day.end_ns, after.start_ns - SKEW_NS)

    def _claim(self, day: SessionDay, out: Effects) -> None:
        self._row.session_date, self._row.day_ends_ns = day.date.isoformat(), day.end_ns
        out.rows.append(self._row)
