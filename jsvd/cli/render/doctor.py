"""What `jsvd doctor` prints."""

from jsvd.cli.render.output import say
from jsvd.doctor.finding import Finding

_COLOURS = {"ok": None, "warning": "yellow", "error": "red"}


def print_finding(finding: Finding) -> None:
    first, *rest = finding.text.split("\n")
    say(f"{finding.level:8}{finding.check:10}{first}", _COLOURS[finding.level])
    for line in (*filter(None, rest), *([f"Fix: {finding.fix}"] if finding.fix else [])):
        say(f"{'':18}{line}")
