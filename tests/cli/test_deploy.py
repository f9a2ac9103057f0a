"""The commands in deploy/, run with no container or systemd, on loopback and on free ports."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from exchange8.runtime.private_server import PrivateServer
from tests.access.test_tls import certify
from tests.cli.commands import finish, started, until

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
CONFIG = """
environment = "{}"
broker = "001"
api = {{ tls_cert = "api.pem", tls_key = "api.key" }}
"""


def found(file, pattern):
    return re.search(pattern, (DEPLOY / file).read_text(), re.MULTILINE)[1]


def probe(check, port):
    return finish("-I", DEPLOY / "probe.py", check, port, program=[sys.executable]).returncode


def serves_and_stops(words, folder, environment):
    certify(folder, "api")
    (folder / "exchange8.toml").write_text(CONFIG.format(environment))
    local = [re.sub(r"8080|7800", "0", word).replace("0.0.0.0", "127.0.0.1") for word in words]
    with started(*local, "--data", folder / "data", cwd=folder) as node:
        port = node.says(r"Serving .* at https://127\.0\.0\.1:(\d+)")[1]
        until(lambda: probe("ready", port) == 0)
        assert (probe("health", port), probe("nothing", port)) == (0, 1)
        assert node.stop(signal.SIGTERM) == 0


def test_the_image_and_the_unit_serve_with_a_private_database(tmp_path):
    words = json.loads(found("Dockerfile", r"^CMD (.*)"))
    assert words == ["serve", *found("exchange8.service", r'"SERVE_OPTIONS=(.*)"').split()]
    try:
        serves_and_stops(words, tmp_path, "sandbox")
    finally:
        PrivateServer(tmp_path / "data").stop()


def test_the_compose_file_s_nodes_serve_with_an_external_one(
    tmp_path, database_environ, environment, monkeypatch
):
    for name, value in database_environ.items():
        monkeypatch.setenv(name, value)
    serves_and_stops(found("compose.yaml", r"command: (serve .*)").split(), tmp_path, environment)
