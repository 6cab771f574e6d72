"""`jsvd snapshot`"""

from contextlib import suppress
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
@click.option(
    "--change", is_flag=True, help="Apply the files that follow to the snapshot, not to the cluster."
)
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False, readable=False))
@click.argument("qconf_files", nargs=-1, metavar="[--change QCONF_FILE...]", type=click.Path(path_type=Path))
def command(
    policy_path: Path, as_json: bool, change: bool, file: Path, qconf_files: tuple[Path, ...]
) -> None:
    """Save the cluster's configuration and usage, for --cluster FILE.

    It reads the cell under [cluster] in the policy. Without one, it uses SGE_ROOT and SGE_CELL.

    A QCONF_FILE is a queue, quota set, parallel environment, host, host group, userset or the complexes, in
    qconf's format.
    """
    from jsvd.cluster.cell import ClusterError
    from jsvd.cluster.changes import changed_snapshot
    from jsvd.cluster.read import read_snapshot
    from jsvd.cluster.snapshot import save_snapshot

    if change != bool(qconf_files):
        raise CommandError("To preview a change, write: jsvd snapshot FILE --change QCONF_FILE...")
    if change and _holds_other_text(file):
        raise CommandError(f"{file} is not a snapshot, and would be overwritten. FILE comes before --change.")
    has_policy = policy_path != DEFAULT_POLICY or policy_path.exists()
    cell = cell_of(read_policy(policy_path) if has_policy else None)
    try:
        snapshot, changes = changed_snapshot(cell, qconf_files) if change else (read_snapshot(cell), [])
    except ClusterError as error:
        raise CommandError(f"No snapshot was taken: {error}.", 1) from None
    save_snapshot(file, snapshot)
    if snapshot.usage and (cause := snapshot.usage.occupancy_error):
        say(f"The snapshot lacks the state of each queue instance: {cause}.", err=True)
    counts = {kind: len(getattr(snapshot, kind)) for kind in _COUNTED}
    if as_json:
        engine = {"engine": snapshot.engine, "engine_version": snapshot.engine_version}
        applied = {"changes": changes} if change else {}
        print_json({"file": str(file), "taken_at": snapshot.taken_at, **engine, **counts, **applied})
    else:
        for text in changes:
            say(text, err=True)
        listed = ", ".join(f"{kind} {count}" for kind, count in counts.items())
        say(f"Saved {file}: {listed}.{' The cluster is unchanged.' * change}", err=True)


def _holds_other_text(file: Path) -> bool:
    """With `--change a b` and no FILE, the first of the administrator's files would be taken for it."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return bool(start := opened.read(200)) and b"jsvd-cluster" not in start
    return False
