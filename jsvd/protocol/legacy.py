"""The engine's side of the conversation, held with a site's existing JSV."""

from jsvd.job.draft import Draft
from jsvd.job.params import DATES, UNWRITABLE
from jsvd.job.qsub import full_date
from jsvd.protocol.decode import messages_of

_ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\0": "\n"})
_LOG_LIMIT = 50
_STATES = {"ACCEPT": "accept", "CORRECT": "accept", "REJECT": "reject", "REJECT_WAIT": "defer"}


class JsvError(Exception):
    """The JSV broke the protocol."""


class Conversation:
    """The exchange with one JSV process, job after job.

    Each verdict is answered with the next `START`, and a job ends at the `STARTED` that follows. So a
    second verdict is caught as this job's fault, and can never be taken for the next job's.
    """

    START = b"START\n"

    def __init__(self) -> None:
        self.ready = False  # it has said STARTED, and waits for a job
        self.verdict: str | None = None
        self.text = ""
        self.logs: list[str] = []
        self._params: dict[str, str | None] = {}
        self._env: dict[str, str | None] = {}
        self._wants_env = self._verifying = False

    def begin(self, draft: Draft) -> bytes:
        """What to send for a job."""
        messages = messages_of(draft.params, draft.env if self._wants_env else {})
        self.ready, self._wants_env, self._verifying = False, False, True
        self.verdict, self.logs, self._params, self._env = None, [], {}, {}
        job = "\0".join(messages).translate(_ESCAPES)
        return f"{job}\nBEGIN\n".encode("utf-8", "surrogateescape")

    def receive(self, line: bytes) -> bytes:
        """Take one line of the JSV's output, and return what to send it."""
        text = line.decode("utf-8", "surrogateescape")
        command, name, *words = [*filter(None, text.split(" ")), "", ""]
        rest = " ".join(words).rstrip(" ")
        if command == "SEND":
            self._wants_env |= name == "ENV"
        elif command == "LOG":
            self.logs += [rest] if rest and len(self.logs) < _LOG_LIMIT else []
        elif command == "STARTED" and not self._verifying and not self.ready:
            self.ready = True
        elif command in ("RESULT", "ERROR") and self.verdict is not None:
            raise JsvError("it gave a second verdict; is a `return` missing after the first?")
        elif command == "ERROR":
            raise JsvError(f"it reported an error: {name} {rest}"[:300])
        elif self._verifying and command == "PARAM" and name:
            self._params[name] = rest or None
        elif self._verifying and command == "ENV" and name in ("ADD", "MOD", "DEL") and rest:
            self._env[words[0]] = None if name == "DEL" else rest.partition(" ")[2]
        elif self._verifying and command == "RESULT" and name == "STATE" and words[0] in _STATES:
            self.verdict, self.text, self._verifying = _STATES[words[0]], rest.partition(" ")[2], False
            return self.START
        elif text.strip():
            raise JsvError(f"it sent {text[:80]!r}, which is not a JSV's line or is out of turn")
        return b""

    def apply(self, draft: Draft) -> list[str]:
        """Make the JSV's edits, and return the names of those that the engine would have got wrong."""
        sent = dict(message[6:].partition(" ")[::2] for message in messages_of(draft.params, {}))
        # A value sent back as it came is no edit, though escaping or the month's base makes it look like one.
        params = {
            name: full_date(value) if name in DATES and value else value
            for name, value in self._params.items()
            if name not in sent or (value or "").split() != sent[name].translate(_ESCAPES).split()
        }
        dropped = [name for name in params if UNWRITABLE.get(name, "").startswith("Grid Engine")]
        draft.merge({name: value for name, value in params.items() if name not in dropped}, self._env)
        return dropped
