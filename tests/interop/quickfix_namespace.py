"""A private network for QuickFIX, whose acceptor cannot be told to listen on loopback alone.

Run as a script, by `unshare`, this brings loopback up and then becomes the command it is given.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

_MARK = "QUICKFIX_NAMESPACE"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def isolated(*command):
    """The command line that runs `command` where nothing else can reach it but by a file."""
    as_root = ["--user", "--map-root-user"] if os.geteuid() else []
    return ["unshare", "--net", *as_root, sys.executable, __file__, *map(str, command)]


def obstacle():
    """Why QuickFIX cannot be run here, if it cannot."""
    if not find_spec("quickfix"):
        return "the quickfix package is not installed; `make quickfix` compiles it in five minutes"
    need = "QuickFIX listens on every interface, so it needs a private network namespace"
    if not shutil.which("unshare"):
        return f"{need}, which takes Linux and its `unshare` command"
    trial = subprocess.run(isolated("true"), capture_output=True, text=True, timeout=30)
    return f"{need}: {trial.stderr.strip()}" if trial.returncode else None


def insist_on_isolation():
    if os.environ.get(_MARK) != _namespace():
        raise RuntimeError("QuickFIX would listen on every interface; start it with `isolated`")


def _namespace():
    return str(Path("/proc/self/ns/net").readlink())


if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | {_MARK: _namespace()})
