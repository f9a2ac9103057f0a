"""`reconcile`, and the manifests that it leaves."""

import re
from pathlib import Path
from typing import Annotated

import typer

from exchange8.access.tokens import public_key
from exchange8.cli.chosen_environment import chosen_environment
from exchange8.cli.options import AsJson, Data, Limit, Url, data_directory
from exchange8.cli.output import (
    complain,
    counted,
    moment,
    print_json,
    print_open_breaks,
    print_table,
    progress,
    say,
)
from exchange8.cli.remote import with_node
from exchange8.client import TextClient
from exchange8.domain.errors import Code, InputError, Refusal, SetupError
from exchange8.domain.manifests import (
    MANIFEST_NAME,
    Manifest,
    RunView,
    Signed,
    parts_of,
)
from exchange8.domain.units import EPOCH
from exchange8.domain.wire import Page
from exchange8.recon import signing
from exchange8.recon.signing import Folder, content

manifests = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

_DIFFERENCES_SHOWN = 20
_OUTCOMES = {
    "new": "Signed {name}.",
    "reproduced": "Reproduced {name}, byte for byte.",
    "superseded": "The window no longer reads as it did. Signed {name}, which supersedes the last.",
}


def reconcile(
    rerun: Annotated[
        str | None, typer.Option(metavar="MANIFEST", help="An earlier window again, such as M3.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Compare the books with each other and with outside evidence, and sign the result.

    It covers all that has happened since the last run, and may be run while trading goes on.
    It exits 1 while any break is open.

    Example: exchange8 reconcile
    """
    name = None if rerun is None else _name(rerun)
    with progress() as bar:
        bar.add_task("Reconciling", total=None)
        view = with_node(data, url, lambda node: node.reconciliation.run(name))
    if as_json:
        print_json(view)
    else:
        _print_run(view)
    if view.open_breaks:
        raise typer.Exit(1)


@manifests.callback()
def _group(data: Data = None) -> None:
    """List, show and verify what `reconcile` has signed.

    With no node running, these read the copies in the data directory.

    Example: exchange8 manifests verify
    """


@manifests.command("list")
def list_manifests(
    limit: Limit = 20, as_json: AsJson = False, data: Data = None, url: Url = None
) -> None:
    """List manifests, newest first.

    Example: exchange8 manifests list
    """
    found = [content(signed) for signed in _newest(data, url, limit)]
    if as_json:
        print_json(Page(found))
    elif found:
        rows = ((m.name, m.business_date, _window(m), len(m.differences)) for m in found)
        print_table(("Manifest", "Date", "Window (UTC)", ">Differences"), rows)
    else:
        say("There are no manifests; `exchange8 reconcile` makes one.")


@manifests.command()
def show(
    manifest: Annotated[str, typer.Argument(help="A name, such as M3 or M3.1, or a file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as it was signed.")] = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Show one manifest.

    Example: exchange8 manifests show M3 --json > M3.json
    """
    signed = _one(manifest, data, url)
    if as_json:
        print_json(signed)
        return
    it = content(signed)
    say(f"{it.name} of {it.environment}, for {it.business_date} ({it.calendar}, {it.zone})", "bold")
    say(f"Window: {_window(it)} UTC")
    say(f"By exchange8 {it.versions.exchange8}, under configuration {it.versions.configuration}")
    print(f"SHA-256: {signing.hash_of(signed)}")
    if it.supersedes:
        print(f"Supersedes: {it.supersedes}")
    totals = (", ".join(f"{n} {v}" for n, v in each.totals.items()) for each in it.streams)
    rows = ((s.name, s.after, s.through, t) for s, t in zip(it.streams, totals, strict=True))
    print_table(("Stream", ">After", ">Through", "Totals"), rows)
    _print_findings(it, len(it.differences))


@manifests.command()
def verify(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[MANIFEST]...", help="Names or files.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="HEX", help="A public key to trust, instead of this directory's."),
    ] = None,
    data: Data = None,
    url: Url = None,
) -> None:
    """Check signatures, and that windows join up. With no names, it checks them all.

    Files and --key are enough: they need no node and no data directory.

    Example: exchange8 manifests verify M3.json --key 5f1c...
    """
    if not all(re.fullmatch("[0-9a-fA-F]{64}", each) for each in key or ()):
        raise InputError("--key: expected 64 hexadecimal digits, as `manifests key` prints")
    found = [_one(name, data, url) for name in names] if names else _newest(data, url, None)
    if not found:
        raise SetupError("there are no manifests to verify; `exchange8 reconcile` makes one")
    trusted = [each.lower() for each in key] if key else [_own_key(data)]
    if faults := list(signing.faults(found, trusted, whole=not names)):
        complain("\n".join(faults))
        raise typer.Exit(1)
    say(f"Verified {counted(len(found), 'manifest')}.")


@manifests.command("key")
def print_key(data: Data = None) -> None:
    """Print the public key, for whoever is to verify this node's manifests.

    Example: exchange8 manifests key
    """
    print(_own_key(data))


def _own_key(data: str | None) -> str:
    folder = Folder(data_directory(data).path)
    if not folder.key_file.exists():
        raise SetupError(
            f"{folder.path} has no key, which the first `exchange8 reconcile` makes. "
            "To verify another node's manifests, give its key with --key"
        )
    return public_key(folder.key())


def _name(text: str) -> str:
    if not re.match(MANIFEST_NAME, name := text.upper()):
        raise InputError(f"{text[:40]!r} is not a manifest's name, such as M3 or M3.1")
    return name


def _is_offline(data: str | None, url: str | None) -> bool:
    return url is None and not ((found := data_directory(data).whereabouts()) and found.url)


def _one(text: str, data: str | None, url: str | None) -> Signed:
    if not re.match(MANIFEST_NAME, name := text.upper()):
        return signing.read(Path(text))
    if not _is_offline(data, url):
        return with_node(data, url, lambda node: node.reconciliation.manifest(name))
    number, revision = parts_of(name)
    for signed in _newest(data, url, None):
        if (it := content(signed)).number == number and revision in (None, it.revision):
            return signed
    raise Refusal(Code.NOT_FOUND, f"there is no manifest {name} in the data directory")


def _newest(data: str | None, url: str | None, limit: int | None) -> list[Signed]:
    if _is_offline(data, url):
        last = (directory := data_directory(data)).whereabouts()
        name = chosen_environment() or (last and last.environment)
        kept = Folder(directory.path, name).manifests() if name else []
        return sorted(kept, key=lambda each: parts_of(content(each).name), reverse=True)[:limit]

    async def work(node: TextClient) -> list[Signed]:
        found: list[Signed] = []
        async for signed in node.reconciliation.manifests():
            found.append(signed)
            if len(found) == limit:
                break
        return found

    return with_node(data, url, work)


def _window(manifest: Manifest) -> str:
    since = "the start" if manifest.since == EPOCH else moment(manifest.since)
    return f"{since} to {moment(manifest.cutoff)}"


def _print_run(view: RunView) -> None:
    assert view.manifest
    say(_OUTCOMES[view.outcome].format(name=view.manifest.name), "bold")
    say(f"Window: {_window(view.manifest)} UTC")
    _print_findings(view.manifest, _DIFFERENCES_SHOWN)
    if view.deferred:
        say(f"{counted(view.deferred, 'subject')} in flight will be compared by the next run.")
    print_open_breaks(view.open_breaks, "No break is open.")


def _print_findings(manifest: Manifest, most: int) -> None:
    differences = manifest.differences
    rows = (
        (kind, invariant, sum(each.comparison == kind for each in differences))
        for kind, invariant in sorted(manifest.comparisons.items(), key=lambda each: each[::-1])
    )
    print_table(("Comparison", ">Invariant", ">Differences"), rows)
    if "ledger_statements" in manifest.comparisons:
        used = ", ".join(f"the {each.provider}'s of {each.date}" for each in manifest.statements)
        say(f"Statements: {used or 'none yet, so the ledger was compared with none'}.")
    for each in differences[:most]:
        say(f"{each.subject}: {each.what} (break {each.break_kind} {each.break_subject})")
    if (more := len(differences) - most) > 0:
        say(f"And {more:,} more, which `exchange8 manifests show {manifest.name}` lists.")
    if not manifest.complete:
        say(f"There are more. `exchange8 reconcile --rerun M{manifest.number}` goes on to them.")
