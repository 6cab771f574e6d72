"""`jsvd snapshot`"""

from pathlib import Path

import click

from jsvd.cli.common import DEFAULT_POLICY, Failure, json_option, policy_option, print_json, read_policy, say

_PARTS = ("hosts", "queues", "pes", "projects", "usersets", "quotas")


@click.command("snapshot")
@policy_option
@json_option
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False, readable=False))
def command(policy_path: Path, as_json: bool, file: Path) -> None:
    """Save the cluster's configuration and usage, for --cluster FILE.

    The cell is the one under [cluster] in the policy, if there is one; else the one in the environment.
    """
    from jsvd.cluster.cell import Cell, ClusterError
    from jsvd.cluster.read import read_snapshot
    from jsvd.cluster.snapshot import save_snapshot

    has_policy = policy_path != DEFAULT_POLICY or policy_path.exists()
    settings = read_policy(policy_path).cluster if has_policy else None
    cell = Cell(settings.root, settings.cell, settings.port, float(settings.timeout)) if settings else Cell()
    try:
        snapshot = read_snapshot(cell)
    except ClusterError as error:
        raise Failure(f"No snapshot was taken: {error}.", 1) from None
    try:
        save_snapshot(file, snapshot)
    except ClusterError as error:
        raise Failure(f"{error}.") from None
    counts = {part: len(getattr(snapshot, part)) for part in _PARTS}
    if as_json:
        print_json({"file": str(file), "taken_at": snapshot.taken_at, "engine": snapshot.engine, **counts})
    else:
        say(
            f"Saved {file}: " + ", ".join(f"{part} {count}" for part, count in counts.items()) + ".", err=True
        )
