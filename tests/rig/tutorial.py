"""Follows docs/tutorial.md, command by command.

Each `sh` block is one step. In a `console` block, each line that begins with `$ ` is one, and the lines
below it must be in its output. A command that ends in `# fails` must have an exit status other than 0.
"""

import re
from typing import NamedTuple

from tests.rig.common import ROOT
from tests.rig.manual import assert_shows, console_commands, fenced_blocks, sections

# Each step has a shell of its own, so those that change the reader's shell are repeated in later steps.
_CHANGES_THE_SHELL = re.compile(r"(\.|cd) \S+\n?")


class Step(NamedTuple):
    section: str
    command: str
    shown: list
    fails: bool


def steps():
    found = []
    for heading, text in sections((ROOT / "docs/tutorial.md").read_text()).items():
        for language, block in fenced_blocks(text):
            assert language in ("sh", "console"), f"{heading}: a block of {language!r} would not be run"
            for command, shown in console_commands(block) if language == "console" else [(block, [])]:
                found.append(Step(heading, command, shown, command.endswith("# fails")))
    return found


def follow(run, leave_out=()):
    """`run(script)` runs it with `bash -c` as root, and gives a CompletedProcess with text."""
    assert set(leave_out) <= {step.section for step in steps()}
    preamble = "set -e -o pipefail\nexec 2>&1\n"
    for step in steps():
        if step.section in leave_out:
            continue
        done = run(preamble + step.command)
        output = done.stdout + done.stderr
        assert (done.returncode != 0) == step.fails, f"{step.command}\nexit {done.returncode}:\n{output}"
        assert_shows(output, step.shown)
        if _CHANGES_THE_SHELL.fullmatch(step.command):
            preamble += step.command.rstrip() + "\n"
