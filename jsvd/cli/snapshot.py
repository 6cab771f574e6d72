"""`jsvd snapshot`"""

from pathlib import Path

import click

from jsvd.cli.errors import CommandError
from jsvd.cli.options import json_option, policy_option, read_policy
from jsvd.cli.render.output import print_json, say
from jsvd.policy.cell import cell_of
from jsvd.policy.paths import DEFAULT_POLICY

_COUNTED = ("hosts", "queues", "pes", "projects", "usersets", "quotas")


@click.command("snapshot")
@policy_option
@json_option
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False, readable=False))
def command(policy_path: Path, as_json: bool, file: Path) -> None:
    """Save the cluster's configuration and usage, for --cluster FILE.

    It reads the cell under [cluster] in the policy. Without one, it uses SGE_ROOT and SGE_CELL.
    """
    from jsvd.cluster.cell import ClusterError
    from jsvd.cluster.read import read_snapshot
    from jsvd.cluster.snapshot import save_snapshot

    has_policy = policy_path != DEFAULT_POLICY or policy_path.exists()
    cell = cell_of(read_policy(policy_path) if has_policy else None)
    try:
        snapshot = read_snapshot(cell)
    except ClusterError as error:
        raise CommandError(f"No snapshot was taken: {error}.", 1) from None
    save_snapshot(file, snapshot)
    counts = {kind: len(getattr(snapshot, kind)) for kind in _COUNTED}
    if as_json:
        engine = {"engine": snapshot.engine, "engine_version": snapshot.engine_version}
        print_json({"file": str(file), "taken_at": snapshot.taken_at, **engine, **counts})
    else:
        listed = ", ".join(f"{kind} {count}" for kind, count in counts.items())
        say(f"Saved {file}: {listed}.", err=True)
