"""Tell which processes belong to a private server, without trusting a recorded pid.

After a crash the pid in postmaster.pid may be a zombie's or a stranger's. So the server holds a
lock of its own, which its backends inherit and the kernel frees when the last of them ends, and
each of them carries the cluster's name in its command line.
"""

import fcntl
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil  # type: ignore[import-untyped]

from exchange8.runtime.server_account import SERVER_UID


def try_lock(path: Path) -> BinaryIO | None:
    """The file, locked until every copy of it is closed, or None if somebody holds it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def cluster_name(lock: Path) -> str:
    """Named after the lock's inode, which cannot be used again while a process holds it open."""
    found = lock.stat()
    return f"exchange8-{found.st_dev:x}-{found.st_ino:x}"


def postmaster_lives(lock: Path) -> bool:
    return bool(_find(lock)[0])


def signal_postmaster(lock: Path, number: signal.Signals) -> None:
    _send(_find(lock)[0], number)


def end_orphans(lock: Path) -> None:
    """Kill the backends of a dead postmaster: a busy one would not notice, and blocks the next."""
    postmasters, backends = _find(lock)
    if not postmasters:
        _send(backends, signal.SIGKILL)


def started_by_hand(cluster: Path) -> int | None:
    """The pid of a server that works in `cluster` without the lock, as one from pg_ctl does."""
    with suppress(OSError, ValueError, psutil.Error):
        pid = abs(int((cluster / "postmaster.pid").read_bytes().partition(b"\n")[0]))
        process = psutil.Process(pid)
        if process.name() == "postgres" and cluster.samefile(process.cwd()):
            return pid
    return None


def _find(lock: Path) -> tuple[list[psutil.Process], list[psutil.Process]]:
    name = cluster_name(lock)
    postmasters, backends = [], []
    for process, arguments in _command_lines({lock.stat().st_uid, SERVER_UID}):
        title = " ".join(arguments).strip()
        if f"--cluster_name={name}" in arguments:
            postmasters.append(process)
        # The logger ends by itself, once it has written down why the others did.
        elif title.startswith(f"postgres: {name}: ") and title != f"postgres: {name}: logger":
            backends.append(process)
    return postmasters, backends


def _command_lines(uids: set[int]) -> Iterator[tuple[psutil.Process, list[str]]]:
    # Not working directories or open files: root in a container may not read another uid's.
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.uids().real in uids:
                yield process, process.cmdline()


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)  # which checks that the pid is still the same process
