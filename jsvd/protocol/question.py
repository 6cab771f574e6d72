"""Questions, and their answers. A question is a job with the context variable `jsvd_ask`, as `qwhy` sends.

The answer is the job's rejection. That is one line, in which the engine keeps tabs and collapses runs of
spaces. So a tab stands for a line break, and `- ` for an indent:

    jsvd answers (yes):<tab>Job 12 was ...<tab><tab>Rule cap:<tab>- changed ...<tab>(end of answer %%)

A job's own text is made printable first, so it holds no tab. Every % is doubled, whatever the engine. Some
engines halve them again, and the end mark shows `qwhy` whether this one did.

Sites copy `qwhy` to other hosts and do not upgrade it with the daemon, so this format must not change.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from jsvd.job.reserved import QUESTION, take, without
from jsvd.job.text import printable

Status = Literal["yes", "no", "error", "busy"]
"""`qwhy` exits with 0, 1 or 2 for the first three. After `busy` it asks again."""

JOB_ID = re.compile(r"([0-9]{1,18})(\.[-0-9:,]{0,60})?")  # qsub prints an array as 12.1-10:1
HOW_TO_ASK = (
    "jsvd cannot read this question. Ask with `qwhy [JOB_ID]` or `qwhy --check QSUB-ARGS`, "
    f"or give qsub -h and one of: -ac {QUESTION}=last, -ac {QUESTION}=JOB_ID, -ac {QUESTION}=check."
)
_GUARD_TIME = "2037121"  # qwhy's -a 203712150000, in any time zone
_ANSWER_BYTES = 8900  # the whole RESULT line; the shim takes 9,000
_LINE_BYTES = 3100  # so that one long line cannot crowd out the rest
_CUT = b"\t(The answer is cut here, because Grid Engine carries no more.)"
_END = b"\t(end of answer %%)\n"


class Question(NamedTuple):
    kind: Literal["why", "check", "usage", "malformed"]
    job_id: int | None = None  # for `why`; None asks about the last submission
    held: bool = False  # for `check`: the hold is the user's own, and not only qwhy's guard


def read_question(params: dict[str, str]) -> Question | None:
    """None for an ordinary job."""
    text = take(params.get("ac", ""), QUESTION)[0]
    if text is None:
        return None
    if text in ("check", "check-held"):
        return Question("check", held=text == "check-held")
    if found := JOB_ID.fullmatch(text):
        return Question("why", int(found[1]))
    return Question("why" if text == "last" else "usage" if text == "usage" else "malformed")


def job_to_check(params: dict[str, str], question: Question) -> dict[str, str]:
    """The job as qsub would have sent it, without what `qwhy` added."""
    job = without(params, QUESTION)
    if not question.held:
        job.pop("h", None)
    if job.get("a", "").startswith(_GUARD_TIME):
        del job["a"]
    return job


def keeping_guards(edits: dict[str, str | None]) -> dict[str, str | None]:
    """Edits to a question that goes on its way. Only its hold and its start time keep it from running."""
    return {name: value for name, value in edits.items() if name != "a" and (name != "h" or value)}


def check_entry(job: dict[str, str]) -> str:
    """The context entry that asks for a check of this job."""
    return f"{QUESTION}=check{'-held' * ('h' in job)}"


def answer_line(status: Status, lines: Iterable[str], closing: Iterable[str] = ()) -> bytes:
    """The RESULT line. If there is too much, the last of `lines` are left out, but not those of `closing`."""
    answer = bytearray(f"RESULT STATE REJECT jsvd answers ({status}):".encode())
    end = b"".join(map(_encoded, closing))
    if len(end) > _ANSWER_BYTES // 2:
        end = end[: end.rindex(b"\t", 0, _ANSWER_BYTES // 2)] + _CUT
    for line in map(_encoded, lines):
        if len(answer) + len(line) + len(_CUT) + len(end) + len(_END) > _ANSWER_BYTES:
            answer += _CUT
            break
        answer += line
    return bytes(answer + end + _END)


def _encoded(line: str) -> bytes:
    text = printable(line[: _LINE_BYTES + 1]).replace("%", "%%")
    if len(text.encode()) > _LINE_BYTES:  # a % is dropped at the cut, or it might stand alone
        text = text.encode()[:_LINE_BYTES].decode(errors="ignore").rstrip("%") + "..."
    return f"\t{'- ' * text.startswith(' ')}{text.strip(' ')}".encode()
