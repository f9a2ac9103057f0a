import pytest

from tests.cli.commands import in_process


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    return in_process(monkeypatch, capfd, tmp_path)
