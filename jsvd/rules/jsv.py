"""`jsv`: the site's existing JSV, unchanged, in long-lived children of the daemon."""

import re

from pydantic import Field

from jsvd.expression.dependencies import ANY_VARIABLE, Dependencies
from jsvd.policy.options import Command, Options, find_program
from jsvd.policy.policy import SiteCode
from jsvd.policy.setup import Setup


class _Options(Options):
    command: Command = Field(
        description="What `jsv_url` named, without any `user@`. It may have arguments, as one string or "
        "as a list, and is not run by a shell."
    )


def build(setup: Setup) -> SiteCode:
    program, *arguments = setup.options(_Options).command
    program = program.removeprefix("script:")  # so that the value of jsv_url can be pasted
    if match := re.match(r"([\w.-]+@)/", program):
        setup.abandon("command", f"the JSV runs as the daemon's own user: remove {match[1]}.")
    setup.declare(Dependencies(site_code=True, variables={ANY_VARIABLE}))
    try:
        return SiteCode(
            find_program(program, setup.directory), None, tuple(arguments), directory=setup.directory
        )
    except ValueError as error:
        setup.abandon("command", str(error))
