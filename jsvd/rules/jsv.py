"""`jsv`: the site's existing JSV, unchanged, in long-lived children of the daemon."""

from jsvd.policy.options import Command, Options, find_program
from jsvd.policy.policy import External
from jsvd.policy.setup import Setup


class _Options(Options):
    command: Command


def build(setup: Setup) -> External:
    program, *arguments = setup.options(_Options).command
    setup.need("env.*")
    try:
        return External(
            find_program(program.removeprefix("script:"), setup.directory), None, tuple(arguments)
        )
    except ValueError as error:
        setup.abandon("command", str(error))
