"""`export evidence` and `verify-export`: what a regulator is sent, and the checking of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from exchange8.access.tokens import public_key
from exchange8.cli.options import AsJson, Data, data_directory
from exchange8.cli.output import complain, counted, print_json, print_table, say
from exchange8.cli.saving import save
from exchange8.domain.errors import InputError, SetupError
from exchange8.domain.wire_evidence import EvidenceManifest
from exchange8.domain.wire_exports import ExportKind
from exchange8.evidence.checking import check
from exchange8.recon.signing import Folder


def export_evidence(
    query: Mapping[str, str | None],
    output: Path | None,
    overwrite: bool,
    as_json: bool,
    data: str | None,
    url: str | None,
) -> None:
    file = output or Path("evidence.zip")
    if not (query["since"] and query["until"]):
        raise InputError("evidence is for a window: give --since and --until")
    if query["format"]:
        raise InputError("--format does not apply to evidence, which is a zip of CSV files")
    if file.suffix.lower() != ".zip" and str(file) != "-":
        raise InputError("--output: evidence is a zip, so end its name in .zip")
    save(
        lambda node, write: node.exports.fetch(
            ExportKind.EVIDENCE,
            write,
            since=query["since"],
            until=query["until"],
            accounts=query["account"].split(",") if query["account"] else (),
            symbol=query["symbol"],
            as_of=query["as_of"],
        ),
        *(file, overwrite, as_json, data, url),
    )
    if as_json or str(file) == "-":
        return
    manifest, key, faults = check(file, None)
    _refuse(faults)
    _print_manifest(manifest)
    print(f"It is signed with the key {key}")
    if manifest.live_routes:
        say(f"With {counted(manifest.live_routes, 'route')} still live, a rerun may differ.")
    else:
        print(f"For the same bytes whatever happens later, add --as-of {_exactly(manifest)}")


def verify_export(
    path: Annotated[Path, typer.Argument(help="The zip, or a folder that it was unpacked into.")],
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEX",
            help="A public key to trust, as `manifests key` prints it. [default: this node's]",
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Check an export of evidence against its signed manifest. It exits 1 if anything differs.

    It needs no node.

    Example: exchange8 verify-export evidence.zip
    """
    folder = Folder(data_directory(data).path)
    if not (key or folder.key_file.exists()):
        raise SetupError(f"{folder.path} has no key; give the signing node's public key with --key")
    trusted = [each.lower() for each in key] if key else [public_key(folder.key())]
    manifest, _, faults = check(path, trusted)
    _refuse(faults)
    if as_json:
        print_json(manifest)
    else:
        _print_manifest(manifest)
        say(f"Verified its signature, and {counted(len(manifest.files), 'file')}.")


def _refuse(faults: list[str]) -> None:
    if faults:
        complain("\n".join(faults))
        raise typer.Exit(1)


def _print_manifest(manifest: EvidenceManifest) -> None:
    asked = manifest.asked
    whose = ", ".join(asked.accounts) if asked.accounts else "every account"
    say(
        f"{counted(manifest.orders, 'order')} of {whose}, in {asked.symbol or 'every symbol'}, "
        f"from {asked.since.isoformat()} until {asked.until.isoformat()}, "
        f"as of {_exactly(manifest)}."
    )
    if rows := [(each.name, f"{each.rows:,}") for each in manifest.files if each.rows]:
        print_table(("File", ">Rows"), rows)
    if manifest.accounts_with_nothing:
        say(f"It has nothing of {', '.join(manifest.accounts_with_nothing)}.", "bold")


def _exactly(manifest: EvidenceManifest) -> str:
    return f"{manifest.as_of:%Y-%m-%dT%H:%M:%S.%f}Z"
