"""`token`. Scripts call it often, so it imports little."""

import time
from typing import Annotated

import typer

from exchange8.access.tokens import DEFAULT_LIFETIME_S, Issuer, Role
from exchange8.cli.options import Data, data_directory, user
from exchange8.domain.errors import InputError


def token(
    role: Annotated[Role | None, typer.Option(case_sensitive=False)] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its bearer. [default: your user name]")
    ] = None,
    env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Its environment. [default: the one last served]"),
    ] = None,
    minutes: Annotated[
        int, typer.Option(min=1, metavar="N", help="How long it lasts.")
    ] = DEFAULT_LIFETIME_S // 60,
    revoke: Annotated[str | None, typer.Option(metavar="TOKEN", help="End this token now.")] = None,
    data: Data = None,
) -> None:
    """Print a token from the built-in issuer, and nothing else. Or revoke one.

    Example: exchange8 token --role gateway --subject desk-7
    """
    directory, now_ns = data_directory(data), time.time_ns()
    if revoke is not None and role is None:
        Issuer(directory.path).revoke(revoke.strip(), now_ns)
        print("Revoked.")
        return
    if role is None or revoke is not None:
        raise InputError(f"give either --role ({', '.join(Role)}) or --revoke")
    if env is None:
        if (last := directory.whereabouts()) is None:
            raise InputError(f"no node has run from {directory.path} yet, so give --env NAME")
        env = last.environment
    subject = user() if subject is None else subject
    print(Issuer(directory.path).issue(role, subject, env, now_ns, minutes * 60))
