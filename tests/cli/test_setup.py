def test_init_never_overwrites(run, tmp_path):
    assert run("init").code == 0
    (tmp_path / "exchange8.toml").write_text("mine")
    code, _, err = run("init")
    assert code == 2
    assert "already exists" in err
    assert (tmp_path / "exchange8.toml").read_text() == "mine"


def test_init_suggests_commands_that_find_the_same_files(run, tmp_path):
    out = run("--data", "d", "init", "--config", "my desk.toml").out
    assert f"exchange8 serve --config 'my desk.toml' --data {tmp_path.resolve()}/d\n" in out


def test_check_shows_a_first_configuration_and_creates_nothing(run, tmp_path):
    run("init")
    (report,) = run("check", "--json").json
    assert (report["environment"], report["stored_version"]) == ("sandbox", 0)
    assert "add venue XTSE" in report["changes"]
    assert "would store version 1 of sandbox" in run("check").out
    assert [path.name for path in tmp_path.iterdir()] == ["exchange8.toml"]


def test_check_and_serve_name_a_misspelt_key_or_a_missing_secret(run, tmp_path):
    run("init")
    config = tmp_path / "exchange8.toml"
    starter = config.read_text()
    for old, new, told in (
        ("ack_timeout_ms", "ack_timeout", "routing.ack_timeout: unknown key"),
        ("port = 9101", 'port = 9101\ncreds_secret_ref = "env:UNSET"', "env:UNSET is not set"),
    ):
        config.write_text(starter.replace(old, new))
        for command in ["check"], ["serve", "--port", 0]:
            code, out, err = run(*command)
            assert (code, out) == (2, "")
            assert told in err
    assert not (tmp_path / "share/exchange8/postgres").exists()
