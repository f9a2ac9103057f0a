"""Run a PostgreSQL program on behalf of root, which PostgreSQL refuses to run as.

The program must still reach a cluster and binaries under folders such as /root, so changing user
is not enough. It takes another uid and keeps one capability, to pass file permissions, which a
default Docker container allows. Where root cannot do that, as in a sandbox with a single uid, it
stays root's process and only sees itself as another user, in a user namespace.

This file is run as a script, with the standard library alone, because a process with threads
cannot safely do these things between fork and exec.
"""

import ctypes
import os
import pwd
import sys
from pathlib import Path

# Debian and systemd both leave this uid unassigned. Unlike `nobody`, it is shared with no daemon
# that could signal the server, and it lies within the 65,536 that a rootless container maps.
SERVER_UID = 65521

_CAP_DAC_OVERRIDE = 1
_CAPABILITY_VERSION_3 = 0x20080522
_CLONE_NEWUSER = 0x10000000
_PR_SET_SECUREBITS = 28
_PR_SET_NO_NEW_PRIVS = 38
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_SECBIT_NO_SETUID_FIXUP = 4


def without_root(command: list[str], cluster: Path) -> list[str]:
    """The command line that runs `command` as the owner of `cluster`, and not as root."""
    if os.geteuid() != 0:
        return command
    return [sys.executable, "-I", "-S", __file__, str(cluster), *command]


def _libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


def _prctl(option: int, first: int, second: int = 0) -> None:
    _libc("prctl", option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def _hand_over(cluster: Path, uid: int) -> None:
    """PostgreSQL insists on owning its cluster, which a copy or a restore leaves with root."""
    for path in (cluster, *cluster.rglob("*")):
        if path.lstat().st_uid != uid:
            os.chown(path, uid, uid, follow_symlinks=False)


def _change_user(cluster: Path, uid: int) -> None:
    # Without this bit both setuid() and access(), which PostgreSQL calls, discard capabilities.
    _prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted, inheritable: low words, then high
    _libc("capget", header, sets)
    sets[2], sets[5] = 1 << _CAP_DAC_OVERRIDE, 0
    _libc("capset", header, sets)
    _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_DAC_OVERRIDE)  # only this survives exec
    _hand_over(cluster, uid)
    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)


def _enter_user_namespace(cluster: Path, uid: int) -> None:
    _hand_over(cluster, 0)
    gid = os.getegid()
    _libc("unshare", _CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/gid_map").write_text(f"{uid} {gid} 1")
    Path("/proc/self/uid_map").write_text(f"{uid} 0 1")


def _main(cluster: Path, command: list[str]) -> None:
    # Only initdb needs its uid to have a name. Root's 0700 folder around the cluster keeps other
    # processes of `nobody` from the files, and the capability keeps them from tracing initdb.
    uid = pwd.getpwnam("nobody").pw_uid if Path(command[0]).name == "initdb" else SERVER_UID
    refusals = []
    for leave_root in (_change_user, _enter_user_namespace) if sys.platform == "linux" else ():
        try:
            leave_root(cluster, uid)
        except OSError as refusal:
            refusals.append(str(refusal))
        else:
            _prctl(_PR_SET_NO_NEW_PRIVS, 1)
            os.execv(command[0], command)
    sys.exit(
        "PostgreSQL does not run as root, and root has no safe way to be another user here "
        f"({'; '.join(refusals) or 'that needs Linux'}). Run exchange8 as an ordinary user, "
        "or set EXCHANGE8_DATABASE_URL to a server of your own."
    )


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2:])
