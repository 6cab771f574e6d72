"""The `jsvd` command. Each subcommand is a module, imported only when it is wanted."""

import importlib
import io
import sys

import click

from jsvd.cli.errors import report_error
from jsvd.job.errors import JsvdError

_COMMANDS = (
    *("init", "lint", "schema", "check", "test", "compare", "replay", "usage", "snapshot"),
    *("serve", "reload", "policy", "drain", "status", "doctor", "scan", "why", "log", "stats"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{name}").command if name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except JsvdError as error:
            ctx.exit(report_error(error))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="jsvd")
def main() -> None:
    """Accept, correct or reject Grid Engine jobs by a policy.

    \b
    Exit status:
      0: success
      1: the job was refused, or a check or the command failed
      2: bad usage or a bad policy
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a job's text may not fit the terminal's encoding
