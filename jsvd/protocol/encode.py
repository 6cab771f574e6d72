"""A verdict and a job's changes, as the lines that the engine reads.

Invariants. Only what changed is sent, because a value sent back as it came can change. Edits are
already valid (see `jsvd.job.params`). Free text is one printable line, never empty, far shorter than
the engine's buffer, and with `%` doubled unless the engine is known not to use it as a format.
"""

import re
from collections.abc import Iterable, Mapping

from jsvd.job.advice import is_lasting
from jsvd.job.binding import binding_names
from jsvd.job.dialect import Dialect
from jsvd.job.draft import Draft
from jsvd.job.params import shape_of
from jsvd.job.text import printable
from jsvd.job.verdicts import Verdict

_STATES = {"accept": "ACCEPT", "correct": "CORRECT", "reject": "REJECT", "defer": "REJECT_WAIT"}
_ACCEPTED = {verdict: f"RESULT STATE {_STATES[verdict]}\n".encode() for verdict in ("accept", "correct")}
_BINDING_NUMBERS = ("binding_amount", "binding_socket", "binding_core", "binding_step")
_RESULT_BYTES = 3000
_LOG_BYTES = 1000
_TRY_AGAIN = "Please try again later."
_AGAIN = re.compile(r"\bagain\b", re.IGNORECASE)
# As a printf format, these follow a pointer or take a width. Any other % only garbles the text.
_CRASHING_FORMAT = re.compile(r"%[-+ #'.hlLqjzZtI]*[sSn0-9*$]")
# Open Cluster Scheduler 9.0 refuses a job's first binding unless its list of explicit cores is emptied. Any
# `binding_exp_` line does that, and the shim lets this one through. But every such line crashes Son of Grid
# Engine, and 9.0 too if the list is empty already, as it is in a job that came with a binding.
_EMPTY_LIST = "PARAM binding_exp_core0"


def edit_lines(draft: Draft, params: Mapping[str, str | None], env: Mapping[str, str | None]) -> list[str]:
    """The lines that make the changes `params` and `env` of `draft`."""
    lines: list[str] = []
    binding = False
    for name, value in params.items():
        if name[:8] == "binding_":
            binding = True
        elif value is not None:
            # The engine drops an argument beyond the count, and the options of a binding with no amount.
            lines.insert(
                0 if name in ("CMDARGS", "bamount") else len(lines), f"PARAM {name} {value}".rstrip(" ")
            )
        elif name[:6] != "CMDARG":
            lines.append(f"PARAM {name} n" if shape_of(name) == "flag" else f"PARAM {name}")
    if binding:
        lines += _binding_lines(draft.params, draft.sent)
        dialect = draft.dialect
        if dialect.binding_needs_empty_list and dialect.confirmed and "binding_strategy" not in draft.sent:
            lines.append(_EMPTY_LIST)
    for name, value in env.items():
        verb = "DEL" if value is None else "MOD" if name in draft.sent_env else "ADD"
        lines.append(f"ENV {verb} {name}" if value is None else f"ENV {verb} {name} {value}")
    return lines


def _binding_lines(params: Mapping[str, str], sent: Mapping[str, str]) -> list[str]:
    """Son of Grid Engine needs all parts of a binding. A strategy with no first core ends in _automatic."""
    # It refuses a job whose binding keeps a number that the new strategy has no use for.
    cleared = [f"PARAM {name} 0" for name in _BINDING_NUMBERS if name in sent and name not in params]
    strategy = params.get("binding_strategy")
    if strategy is None:
        return ["PARAM binding_strategy", "PARAM binding_type", *cleared]
    if strategy != "explicit" and "binding_socket" not in params:
        strategy += "_automatic"
    parts = binding_names(params)[1:]  # the first is the strategy
    if "binding_exp_n" in params:
        parts.sort(key="binding_exp_n".__ne__)  # the length of an explicit list comes before the rest
    lines = [f"PARAM {name} {params[name]}" for name in parts]
    return [f"PARAM binding_strategy {strategy}", *lines, *cleared]


def log_lines(notes: Iterable[str], dialect: Dialect) -> list[str]:
    return [f"LOG INFO {text}" for note in notes if (text := _free_text(note, _LOG_BYTES, dialect))]


def join_lines(lines: list[str]) -> bytes:
    return ("\n".join(lines) + "\n").encode("utf-8", "surrogateescape") if lines else b""


def refusal_text(verdict: Verdict, reasons: Iterable[str]) -> str:
    """All reasons as sentences. A deferral looks like a rejection to the user, so it says to try again."""
    sentences = [reason.strip() for reason in reasons if reason.strip()]
    for index, sentence in enumerate(sentences[:-1]):
        sentences[index] += "" if sentence[-1] in ".!?" else "."
    text = " ".join(sentences) or "The site's policy does not take this job."
    if verdict == "defer" and not _says_again(text) and not is_lasting(sentences):
        tail = f"{'' if text[-1] in '.!?' else '.'} {_TRY_AGAIN}"
        return text + tail if len(text) < _RESULT_BYTES // 8 else f"{_TRY_AGAIN} {text}"
    return text


def _says_again(text: str) -> bool:
    """Whether it does so early enough to survive being shortened."""
    found = _AGAIN.search(text, 0, _RESULT_BYTES)
    return found is not None and found.end() <= _RESULT_BYTES // 8


def result_line(verdict: Verdict, reasons: Iterable[str], dialect: Dialect) -> bytes:
    if verdict in _ACCEPTED:
        return _ACCEPTED[verdict]
    text = _free_text(refusal_text(verdict, reasons), _RESULT_BYTES, dialect)
    if dialect.adds_full_stop:
        text = text.removesuffix(".").rstrip() or text
    return f"RESULT STATE {_STATES[verdict]} {text}\n".encode()


def _free_text(text: str, limit: int, dialect: Dialect) -> str:
    line = printable(" ".join(text[: limit + 1].split()))
    if len(text) > limit or len(line.encode()) > limit:
        line = line.encode()[: limit - 3].decode(errors="ignore") + "..."
    if dialect.percent_is_format or (not dialect.confirmed and _CRASHING_FORMAT.search(line)):
        return line.replace("%", "%%")
    return line
