from importlib.resources import files

import pytest

from exchange8.control.config_diff import describe_changes
from exchange8.control.config_file import load_config
from exchange8.domain.errors import InputError


def load(folder, schedule=""):
    text = (files("exchange8.cli") / "starter.toml").read_text()
    (folder / "c.toml").write_text(text.replace("port = 9101\n", f"port = 9101\n{schedule}\n"))
    return load_config(folder / "c.toml")


def test_a_time_typed_without_quotes_is_named(tmp_path):
    with pytest.raises(InputError, match=r'schedule.start .*put the time in quotes: "07:00:00"'):
        load(tmp_path, 'schedule = { start = 07:00:00, end = "17:00", zone = "UTC" }')


def test_a_new_schedule_is_shown_as_it_was_written(tmp_path):
    after = load(
        tmp_path, 'schedule = { start = "07:00", end = "17:00", zone = "UTC", days = ["mon"] }'
    )
    (change,) = describe_changes(load(tmp_path), after)
    assert change.endswith("(none) -> {start = 07:00, end = 17:00, zone = UTC, days = [mon]}")
