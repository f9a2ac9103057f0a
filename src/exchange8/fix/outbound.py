"""A session's sending half: it numbers messages, logs them, and sends them again on request."""

from collections.abc import Callable, Sequence

from exchange8.domain.core import Effects, Send
from exchange8.fix import message_types as types
from exchange8.fix import tags
from exchange8.fix.credentials import logon_credentials, without_secrets
from exchange8.fix.events import AskedFor, ResendDue
from exchange8.fix.message import SOH, TRAILER_BYTES, Field, Message, frame, join, parse
from exchange8.fix.rows import PAGE_MESSAGES, LoggedMessage, SessionRow, ids_in, page_of
from exchange8.fix.settings import Settings
from exchange8.fix.timestamps import format_time

MayResend = Callable[[Message, int], bool]  # given the message, and when it was first sent
# By page and number: messages sent in this batch, or fetched for it. Older ones are in the store.
# A page names its session, so all sessions share one of these.
AtHand = dict[tuple[str, int], LoggedMessage]

_MAY_HOLD_SECRETS = frozenset({types.LOGON, types.LOGOUT, types.REJECT})


class Outbound:
    def __init__(self, settings: Settings, row: SessionRow, at_hand: AtHand) -> None:
        self._settings = settings
        self._row = row
        self._at_hand = at_hand
        self._comp_ids = f"49={settings.sender_comp_id}\x0156={settings.target_comp_id}\x01"
        sub_ids = (
            (tags.SENDER_SUB_ID, settings.sender_sub_id),
            (tags.TARGET_SUB_ID, settings.target_sub_id),
        )
        # They go before the CompIDs, so a stored body is found again even if they have changed.
        self._sub_ids = join([(tag, value) for tag, value in sub_ids if value])
        self.last_sent_ns = 0
        self.kept_back = False  # since our last Logon, so that the peer cannot know of it

    def send(self, kind: str, body: str, now_ns: int, out: Effects, transmit: bool = True) -> int:
        """Give a message the next number. One that is not transmitted waits to be asked for."""
        row = self._row
        seq = row.next_out
        row.next_out += 1
        raw = self._frame(kind, seq, now_ns, body)
        page = None if kind in types.SESSION_ONLY else page_of(row, seq)
        logged = self.log(raw, seq, now_ns, out, outbound=True, page=page)
        if page:
            self._at_hand[page, seq] = logged
        if transmit:
            out.sends.append(Send(row.link, raw))
            self.last_sent_ns = now_ns
        else:
            self.kept_back = True
        return seq

    def say(self, kind: str, fields: Sequence[Field], now_ns: int, out: Effects) -> None:
        """Send one of the session's own messages."""
        self.send(kind, join(fields), now_ns, out)

    def send_logon(self, reset: bool, now_ns: int, out: Effects) -> None:
        """Credentials go on the wire only: the log gets the message without them."""
        fields = [(tags.ENCRYPT_METHOD, "0"), (tags.HEART_BT_INT, str(self._row.heartbeat_s))]
        if reset:
            fields.append((tags.RESET_SEQ_NUM_FLAG, "Y"))
        fields += self._settings.logon_fields
        fields.sort(key=lambda field: field[0] not in tags.ROUTING)
        seq = self.send(types.LOGON, join(fields), now_ns, out, transmit=False)
        body = join([*fields, *logon_credentials(self._settings)])
        out.sends.append(Send(self._row.link, self._frame(types.LOGON, seq, now_ns, body)))
        self.last_sent_ns, self.kept_back = now_ns, False

    def log_inbound(self, message: Message, seq: int, now_ns: int, out: Effects) -> Message:
        """Returns what to go on with: a peer that refuses our Logon may quote it back."""
        if message.type not in _MAY_HOLD_SECRETS:
            self.log(message.raw, seq, now_ns, out, outbound=False)
            return message
        raw = without_secrets(message, self._settings)
        self.log(raw, seq, now_ns, out, outbound=False)
        return message if message.type == types.LOGON else parse(raw) or message

    def log(
        self,
        raw: bytes,
        seq: int,
        now_ns: int,
        out: Effects,
        outbound: bool,
        page: str | None = None,
    ) -> LoggedMessage:
        row = self._row
        row.logged += 1
        own, other = ids_in(raw)
        logged = LoggedMessage(
            row.session, row.logged, outbound, seq, page, now_ns, raw, own, other
        )
        out.rows += (row, logged)
        return logged

    def resend(
        self, due: ResendDue, may_resend: MayResend, now_ns: int, out: Effects
    ) -> list[AskedFor]:
        """Answer one page of a ResendRequest, and leave the rest for the next batch."""
        row = self._row
        first = self.first_kept(due)
        last = min(due.last, first - first % PAGE_MESSAGES + PAGE_MESSAGES - 1)
        page, unanswered, asked = page_of(row, first), due.first, []
        for seq in range(first, last + 1):
            logged = self._at_hand.get((page, seq))
            if logged is None or (message := parse(logged.raw)) is None:
                continue
            resent = may_resend(message, logged.time_ns)
            asked.append(AskedFor(row.session, message, resent))
            if resent:
                self._fill_gap(unanswered, seq, now_ns, out)
                text = logged.raw[:-TRAILER_BYTES].decode("latin-1")
                body = text.partition(SOH + self._comp_ids)[2]
                self._send_again(message.type, seq, logged.time_ns, body, now_ns, out)
                unanswered = seq + 1
        self._fill_gap(unanswered, last + 1, now_ns, out)
        if last < due.last:
            out.later.append(ResendDue(due.link, due.generation, last + 1, due.last))
        return asked

    def first_kept(self, due: ResendDue) -> int:
        """An operator may have skipped any number of numbers, and one gap fill covers them."""
        return max(due.first, self._row.kept_from)

    def _fill_gap(self, first: int, next_seq: int, now_ns: int, out: Effects) -> None:
        if first < next_seq:
            body = join([(tags.NEW_SEQ_NO, str(next_seq)), (tags.GAP_FILL_FLAG, "Y")])
            self._send_again(types.SEQUENCE_RESET, first, now_ns, body, now_ns, out)

    def _send_again(
        self, kind: str, seq: int, first_sent_ns: int, body: str, now_ns: int, out: Effects
    ) -> None:
        # If our clock has stepped back, the true time would look like a fault to the peer.
        first_sent = format_time(min(first_sent_ns, now_ns))
        raw = self._frame(kind, seq, now_ns, f"43=Y\x01122={first_sent}\x01{body}")
        self.log(raw, seq, now_ns, out, outbound=True)
        out.sends.append(Send(self._row.link, raw))
        self.last_sent_ns = now_ns

    def _frame(self, kind: str, seq: int, now_ns: int, body: str) -> bytes:
        sent = format_time(now_ns)
        header = f"35={kind}\x0134={seq}\x01{self._sub_ids}52={sent}\x01{self._comp_ids}"
        return frame(self._settings.begin_string, header + body)
