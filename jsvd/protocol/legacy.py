"""The engine's side of the conversation, held with a site's existing JSV."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from jsvd.job.binding import is_binding_param
from jsvd.job.dialect import ALIASES
from jsvd.job.draft import Draft
from jsvd.job.errors import BadEdit, JsvdError
from jsvd.job.params import MISHANDLED, PARAM_NAME, shape_of
from jsvd.job.qsub import full_date
from jsvd.job.verdicts import Verdict
from jsvd.protocol.decode import DATES, messages_of, shift_month
from jsvd.protocol.frames import JOB_LIMIT

_LOG_LIMIT = 50
_LINE_LIMIT = 5000  # for one job, besides two for each line that it was sent
_STATES: dict[str, Verdict] = {
    "ACCEPT": "accept",
    "CORRECT": "accept",
    "REJECT": "reject",
    "REJECT_WAIT": "defer",
}
_SECOND_VERDICT = (
    "it gave a second verdict, as when a `return` is missing after the first. The first one stands here, "
    "but Grid Engine itself would apply the second to the next job"
)
_LATE_LINE = (
    "it sent more after its verdict. That is ignored here, but Grid Engine would apply it to the next job"
)
_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.[0-9]*)?")


class JsvError(JsvdError):
    """The JSV broke the protocol. `line` is what it sent, whole, and may hold a job's secrets."""

    def __init__(self, message: str, line: str = "") -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class Reply:
    """What a JSV has said of one job."""

    verdict: Verdict | None = None  # accept, reject or defer
    text: str = ""
    logs: list[str] = field(default_factory=list)
    params: dict[str, str | None] = field(default_factory=dict)
    env: dict[str, str | None] = field(default_factory=dict)

    faults: list[str] = field(default_factory=list)
    """What its owner should fix, but is no reason to refuse this job."""

    def apply(self, draft: Draft, now: float) -> None:
        """Make its edits. Raises BadEdit for one that the engine would refuse the job for.

        An edit that the engine would ignore or garble is dropped, and added to `faults`. So is a binding that
        we cannot pass on: the job then runs unbound, as it does when the engine cannot make a binding.
        """
        params = {
            name: _plain(name, value, now) if value else None
            for name, value in self.params.items()
            if PARAM_NAME.fullmatch(name)
            and not _is_echo(value, draft.params.get(ALIASES.get(name, name)), name in DATES)
        }
        env = {name: value for name, value in self.env.items() if not _is_echo(value, draft.env.get(name))}
        ignored: dict[str, list[str]] = {}
        for name, reason in list(_harmless_mistakes(params, draft)):
            del params[name]
            ignored.setdefault(reason, []).append(name)
        for reason, names in ignored.items():
            self._dropped(", ".join(names[:10]), reason)
        for name in [name for name, value in env.items() if value and "=" in name]:
            del env[name]
            self._dropped(f"the variable {name[:40]}", "the name has an = in it")
        binding = {name: params.pop(name) for name in list(params) if is_binding_param(name)}
        if params or env:
            draft.merge(params, env)
        try:
            draft.merge(binding, {})
        except BadEdit as error:
            self._dropped("the binding", str(error))

    def _dropped(self, what: str, reason: str) -> None:
        self.faults.append(f"its change of {what} was dropped: {reason}")


def _harmless_mistakes(params: Mapping[str, str | None], draft: Draft) -> Iterator[tuple[str, str]]:
    """The edits that the engine takes a job with, but that do not do what they say; and why."""
    for name, value in params.items():
        if name in MISHANDLED:
            yield name, MISHANDLED[name]
        elif name.startswith("CMDARG") and (reason := draft.why_no_args()):
            yield name, reason
        elif name.startswith("binding_") and draft.dialect.binding_is_constraint:
            # As a binding of this engine's own kind, it could make the job wait for ever.
            yield name, "this engine ignores it; set bamount instead, or use the rule bind"
        elif name == "js" and value and value.startswith("-"):
            yield name, "a job share cannot be negative"


def _escaped(text: str) -> str:
    return text.replace("\n", "\\n").replace("\r", "\\r")


def _is_echo(value: str | None, present: str | None, is_date: bool = False) -> bool:
    """A value sent back as it came is no edit, though escaping or the month's base makes it look like one."""
    if value is None or present is None:
        return value is present
    return value.split() == _escaped(shift_month(present, -1) if is_date else present).split()


def _plain(name: str, value: str, now: float) -> str:
    """The plain spelling of a value that the engine reads leniently, such as a list with a stray comma."""
    if name.endswith(("l_hard", "l_soft")) or name == "M":
        return ",".join(value.replace(",", " ").split())
    if shape_of(name) == "list":
        items = value.split(",")
        return ",".join(filter(None, items if name == "ac" else map(str.strip, items)))
    if (shape_of(name) == "number" or name == "binding_amount") and (number := _NUMBER.fullmatch(value)):
        return str(int(number[1]))
    if name == "h" and value in ("U", "s", "o"):  # the engine makes a user's hold of each
        return "u"
    if name in DATES:
        try:
            return full_date(value, datetime.fromtimestamp(now))
        except ValueError:
            raise BadEdit(f"{name} takes a real time as [[CC]YY]MMDDhhmm[.SS], not {value[:80]!r}") from None
    return value


class Conversation:
    """The exchange with one JSV process, job after job.

    Each verdict is answered with the next `START`, and a job ends at the `STARTED` that follows. So a
    second verdict is seen as this job's fault, and can never be taken for the next job's. The first stands.
    """

    START, QUIT = b"START\n", b"QUIT\n"

    def __init__(self) -> None:
        self.ready = False  # it has said STARTED, and waits for a job
        self._reply = Reply()
        self._wants_env = self._verifying = False
        self._partial = bytearray()
        self._bytes_left, self._lines_left = JOB_LIMIT, _LINE_LIMIT

    def begin(self, draft: Draft) -> tuple[bytes, Reply]:
        """What to send for a job, and the reply that `receive` will fill in."""
        messages = messages_of(draft.params, draft.env if self._wants_env else {}, draft.dialect)
        self.ready, self._wants_env, self._verifying = False, False, True
        job = _escaped("\0".join(messages)).replace("\0", "\n")
        request = f"{job}\nBEGIN\n".encode("utf-8", "surrogateescape")
        self._bytes_left, self._lines_left = JOB_LIMIT + len(request), _LINE_LIMIT + 2 * len(messages)
        self._reply = Reply()
        return request, self._reply

    def receive(self, data: bytes) -> bytes:
        """Take some of the JSV's output, and return what to send it. Raises JsvError."""
        lines = data.count(b"\n")
        self._bytes_left -= len(data)
        self._lines_left -= lines
        if self._bytes_left < 0 or self._lines_left < 0:
            raise JsvError("it sent far more than one job can need: is it printing in a loop?")
        self._partial += data
        if not lines:
            return b""
        whole, _, self._partial = self._partial.rpartition(b"\n")
        return b"".join(map(self._line, whole.decode("utf-8", "surrogateescape").split("\n")))

    def _line(self, line: str) -> bytes:
        command, name, *words = [*filter(None, line.split(" ")), "", ""]
        rest, reply = " ".join(words).rstrip(" "), self._reply
        if command == "SEND":
            self._wants_env |= name == "ENV"
        elif command == "STARTED" and not self._verifying and not self.ready:
            self.ready = True
        elif command == "LOG":
            if rest and len(reply.logs) < _LOG_LIMIT:
                # With its spaces, so that a secret is recognised.
                reply.logs.append(line.split(None, 2)[-1].strip())
        elif reply.verdict is not None and not self.ready and command:
            # The stock libraries turn a second verdict into an ERROR line.
            fault = _SECOND_VERDICT if command in ("RESULT", "ERROR") else _LATE_LINE
            if fault not in reply.faults:
                reply.faults.append(fault)
        elif command == "ERROR":
            raise JsvError("it reported an error", line)
        elif self._verifying and command == "PARAM" and name:
            reply.params.pop(name, None)  # of two names for one parameter, the one sent later counts
            reply.params[name] = rest or None
        elif self._verifying and command == "ENV" and name in ("ADD", "MOD", "DEL") and rest:
            reply.env[words[0]] = None if name == "DEL" else rest.partition(" ")[2]
        elif self._verifying and command == "RESULT" and name == "STATE" and words[0] in _STATES:
            reply.verdict, reply.text = _STATES[words[0]], "".join(line.split(None, 3)[3:]).strip()
            self._verifying = False
            return self.START
        elif line.strip():
            raise JsvError("it sent a line that is not of the protocol, or is out of turn", line)
        return b""
