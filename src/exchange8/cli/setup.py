"""`init`, `check`, `token` and `migrate`."""

import os
import time
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
import uvloop

from exchange8 import node
from exchange8.access.tokens import Issuer, Role
from exchange8.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, Data, data_directory, user
from exchange8.cli.output import print_json, say, say_unwrapped
from exchange8.control.config_diff import describe_changes
from exchange8.control.config_file import load_config
from exchange8.domain.errors import InputError
from exchange8.runtime.servers import Servers


def init(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Write a commented configuration that trades against `exchange8 sandbox` as it is.

    Example: exchange8 init --config exchange8.toml
    """
    try:
        with config.open("xb") as file:
            file.write((files("exchange8.cli") / "starter.toml").read_bytes())
    except FileExistsError:
        raise InputError(f"{config} already exists; move it, or give another --config") from None
    except OSError as error:
        raise InputError(f"cannot write {config}: {error.strerror}") from None
    say_unwrapped(f"Wrote {config}. Now, each in its own terminal:")
    say_unwrapped(f"  exchange8 sandbox\n  exchange8 serve --config {config}")
    say_unwrapped("  exchange8 route place buy 500 ABC 10.50")


def check(config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False, data: Data = None) -> None:
    """Check a configuration, and show what serving it would change.

    Example: exchange8 check --config exchange8.toml
    """
    wanted = load_config(config)
    node.check_secrets(wanted)
    version, stored = uvloop.run(node.stored_config(data_directory(data), wanted.environment))
    changes = describe_changes(stored, wanted)
    if as_json:
        print_json(
            {"environment": wanted.environment, "stored_version": version, "changes": changes}
        )
    elif not changes:
        say_unwrapped(
            f"{config} is valid, and the same as version {version} of {wanted.environment}."
        )
    else:
        say_unwrapped(
            f"{config} is valid. As version {version + 1} of {wanted.environment}, it would:"
        )
        say_unwrapped("\n".join(f"  {change}" for change in changes))


def token(
    role: Annotated[Role | None, typer.Option(case_sensitive=False)] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: your user name]")
    ] = None,
    env: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: the one that was last served]")
    ] = None,
    minutes: Annotated[int, typer.Option(min=1, help="How long it lasts.")] = 480,
    revoke: Annotated[str | None, typer.Option(metavar="TOKEN", help="End this token now.")] = None,
    data: Data = None,
) -> None:
    """Print a token from the built-in issuer, or revoke one.

    Example: exchange8 token --role gateway --subject desk-7
    """
    directory = data_directory(data)
    if revoke is not None and role is None:
        Issuer(directory.path).revoke(revoke, time.time_ns())
        say("Revoked.")
        return
    if role is None or revoke is not None:
        raise InputError(f"give either --role ({', '.join(Role)}) or --revoke")
    last = directory.whereabouts()
    if not (environment := env or (last and last.environment)):
        raise InputError(
            f"no node has run from {directory.path} yet, so name the environment: --env"
        )
    print(
        Issuer(directory.path).issue(
            role, subject or user(), environment, time.time_ns(), minutes * 60
        )
    )


def migrate(
    admin_url: Annotated[
        str,
        typer.Option(
            envvar="EXCHANGE8_ADMIN_DATABASE_URL", metavar="URL", help="A superuser's login."
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """Create or upgrade the database, roles and login that EXCHANGE8_DATABASE_URL names.

    The private server needs none of this.

    Example: exchange8 migrate --admin-url postgresql://postgres@db.example/postgres
    """
    servers = Servers(Path(), node.SCHEMAS, os.environ)
    applied = uvloop.run(servers.migrate_external(admin_url))
    if as_json:
        print_json({"applied": applied})
    else:
        say("\n".join(f"Applied {step}" for step in applied) or "The database is up to date.")
