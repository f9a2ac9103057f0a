import traceback

import pytest

from exchange8.access.secrets import read_secret
from exchange8.domain.errors import InputError


def complaint(reference):
    """All that a log could show of the error."""
    with pytest.raises(InputError) as caught:
        read_secret(reference)
    return "".join(traceback.format_exception(caught.value))


def test_a_secret_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("VENUE_LOGON", " hunter2 ")
    assert read_secret("env:VENUE_LOGON") == " hunter2 "


@pytest.mark.parametrize("saved", [b"p w ", b"p w \n", b"p w \r\n", b"\xef\xbb\xbfp w \r\n"])
def test_a_file_gives_the_same_secret_however_an_editor_saved_it(tmp_path, saved):
    (tmp_path / "logon").write_bytes(saved)
    assert read_secret(f"file:{tmp_path}/logon") == "p w "


def test_a_secret_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("VENUE_LOGON", raising=False)
    assert "env:VENUE_LOGON is not set" in complaint("env:VENUE_LOGON")
    monkeypatch.setenv("VENUE_LOGON", "")
    assert "env:VENUE_LOGON is empty" in complaint("env:VENUE_LOGON")
    assert f"file:{tmp_path}/none cannot be read" in complaint(f"file:{tmp_path}/none")


@pytest.mark.parametrize(
    ("saved", "why"),
    [(b"\n", "is empty"), (b"hunter2\xff", "is not UTF-8"), (b"hunter2" * 10_000, "is over")],
    ids=["empty", "binary", "huge"],
)
def test_a_bad_file_is_named_and_never_quoted(tmp_path, saved, why):
    (tmp_path / "logon").write_bytes(saved)
    text = complaint(f"file:{tmp_path}/logon")
    assert f"file:{tmp_path}/logon {why}" in text
    assert "hunter2" not in text


@pytest.mark.parametrize("pasted", ["hunter2", "ann:hunter2", "env:X=hunter2", "file:\0hunter2"])
def test_a_password_pasted_for_its_reference_is_not_echoed(pasted):
    text = complaint(pasted)
    assert "env:NAME or file:PATH" in text
    assert "hunter2" not in text
