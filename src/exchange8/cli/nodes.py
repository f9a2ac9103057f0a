"""`nodes`: a deployment's nodes, and which of them runs each writer."""

import typer

from exchange8.cli.options import AsJson, Data, Url
from exchange8.cli.output import moment, print_json, print_table, say
from exchange8.cli.remote import with_node
from exchange8.domain.wire_nodes import NodeState, NodesView


def nodes(as_json: AsJson = False, data: Data = None, url: Url = None) -> None:
    """List the nodes, and what each runs. It exits 1 if a writer has no node.

    Example: exchange8 nodes
    """
    view = with_node(data, url, lambda node: node.operations.nodes())
    (print_json if as_json else _print)(view)
    raise typer.Exit(1 if view.vacant else 0)


def _print(view: NodesView) -> None:
    print_table(
        ("Node", "State", "Release", ">Config", "Since", "Runs"),
        (
            (
                *(node.name, node.state, node.release, node.config_version),
                moment(node.started_at),
                ", ".join([*node.writers, *(["views"] if node.views else [])]),
            )
            for node in view.nodes
        ),
    )
    for node in view.nodes:
        if node.trouble:
            say(f"{node.name}: {node.trouble}")
    in_doubt = any(node.state is NodeState.UNREACHABLE for node in view.nodes)
    which = "No node that this one can reach" if in_doubt else "No node"
    if not any(node.views for node in view.nodes):
        say(f"{which} is keeping the views.")
    if view.vacant:
        say(f"{which} is running {', '.join(view.vacant)}.")
