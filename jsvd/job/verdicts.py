"""The words for what becomes of a job. They are stored in the history and shown in JSON and metrics."""

from typing import Literal, get_args

Verdict = Literal["accept", "correct", "reject", "defer"]
"""`correct` accepts the job with changes, and `defer` refuses it for now."""

RuleOutcome = Literal[Verdict, "unchanged", "error", "unmatched", "unreached", "excepted"]
"""What one rule did. Here `accept` means that it skipped the rules below it."""

Mode = Literal["enforce", "audit", "warn"]
"""In audit mode, what a rule would do is recorded and not done. So it is in warn mode, with a note."""

Side = Literal["server", "client"]
"""qmaster runs the server JSV, and `qsub -jsv` a client JSV."""

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
REFUSALS: tuple[Verdict, ...] = ("reject", "defer")
MODES: tuple[Mode, ...] = get_args(Mode)
SIDES: tuple[Side, ...] = get_args(Side)
