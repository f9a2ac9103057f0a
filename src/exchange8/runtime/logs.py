"""The process's log. A record is one line whatever it quotes, and writing it never blocks."""

import json
import logging
import os
import re
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from queue import Queue

_WAITING_LINES = 10_000
_LONGEST_TEXT = 2000
_LONGEST_TRACEBACK = 8000
_FLUSH_S = 1
_HIDDEN = "[hidden]"

# Nothing that we log should hold a secret. These are for what a library or a venue may quote.
_SECRET_SHAPES = (
    r"postgres(?:ql)?://\S+",
    r"eyJ[\w-]{8,}(?:\.[\w-]*){0,2}",  # a JWT
    r"(?:(?<=\x01554=)|(?<=\\x01554=))(?:(?!\\x01)[^\x01])+",  # FIX's Password, raw or in a repr
)
_secret_values: set[str] = set()
_secrets = re.compile("|".join(_SECRET_SHAPES))


def conceal(secret: str) -> None:
    """Hide this value in every line from now on."""
    global _secrets
    _secret_values.add(secret)
    longest_first = sorted(filter(None, _secret_values), key=len, reverse=True)
    _secrets = re.compile("|".join((*_SECRET_SHAPES, *map(re.escape, longest_first))))


def fields(**named: object) -> Mapping[str, object]:
    """For a logging call's `extra`. Those that are None or empty are left out."""
    return {"fields": named}


def start(level: int, as_json: bool) -> None:
    handler = Unblocking(2)
    handler.setFormatter(JsonLines() if as_json else TextLines())
    logging.basicConfig(level=level, handlers=[handler])
    logging.captureWarnings(True)


def lines_dropped() -> int:
    return sum(each.dropped for each in logging.root.handlers if isinstance(each, Unblocking))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Unlike msgspec, this escapes U+2028 and its kin, at which some readers split lines.
        return json.dumps(self.entry(record), separators=(",", ":"))

    def entry(self, record: logging.LogRecord) -> dict[str, object]:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "microseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _safe(record.getMessage()),
        }
        for name, value in getattr(record, "fields", {}).items():
            if value is not None and value != "":
                entry[name] = value if isinstance(value, int) else _safe(str(value))
        if record.exc_info:
            trace = _secrets.sub(_HIDDEN, self.formatException(record.exc_info))
            entry["traceback"] = trace[-_LONGEST_TRACEBACK:]
        return entry


class TextLines(JsonLines):
    """Only a traceback takes more lines. They are indented, so none can pass for a record."""

    def format(self, record: logging.LogRecord) -> str:
        entry = self.entry(record)
        trace = str(entry.pop("traceback", "")).splitlines()
        time, level, _, message = (str(entry.pop(name)) for name in list(entry)[:4])
        words = [f"{time[:23]}Z", f"{level.upper():7}", message]
        words += (f"{name}={_quoted(str(value))}" for name, value in entry.items())
        return "\n    ".join(map(_printable, (" ".join(words), *trace)))


class Unblocking(logging.Handler):
    """Leaves the writing to a thread. If that falls behind, lines are dropped and counted."""

    def __init__(self, descriptor: int, most_waiting: int = _WAITING_LINES) -> None:
        super().__init__()
        self._shed = self._unwritten = self._confessed = 0
        self._descriptor = descriptor  # a stuck thread would hold sys.stderr's lock at exit
        self._waiting: Queue[str] = Queue(most_waiting)
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._shed + self._unwritten

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception:  # the usual `handleError` would print its arguments, and could block
            where = f"{record.module}:{record.lineno}"
            line = self._own_line(f"a log line from {where} could not be formatted")
        if self._waiting.full():  # `logging` holds a lock around this, so no other thread adds
            self._shed += 1
            return
        if unconfessed := self.dropped - self._confessed:
            self._confessed += unconfessed
            why = f"{unconfessed} log lines were dropped, as stderr would not take them"
            line = f"{self._own_line(why)}\n{line}"
        self._waiting.put_nowait(line)

    def flush(self) -> None:
        """`logging` calls this at exit, which a blocked stderr must not hold up either."""
        waiting = self._waiting
        with waiting.all_tasks_done:
            waiting.all_tasks_done.wait_for(lambda: not waiting.unfinished_tasks, _FLUSH_S)

    def _own_line(self, message: str) -> str:
        return self.format(logging.LogRecord(__name__, logging.WARNING, "", 0, message, (), None))

    def _write_for_ever(self) -> None:
        while True:
            data = f"{self._waiting.get()}\n".encode()
            try:
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError:  # the reader has gone, or the disk is full
                self._unwritten += 1
            self._waiting.task_done()


def _safe(text: str) -> str:
    return _secrets.sub(_HIDDEN, text)[:_LONGEST_TEXT]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if " " in text or '"' in text else text


def _printable(text: str) -> str:
    """No line break, and nothing that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
