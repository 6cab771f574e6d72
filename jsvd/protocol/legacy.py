"""The engine's side of the conversation, held with a site's existing JSV."""

from jsvd.job.draft import Draft
from jsvd.job.errors import JsvdError
from jsvd.job.verdicts import Verdict
from jsvd.protocol.decode import messages_of
from jsvd.protocol.frames import JOB_LIMIT
from jsvd.protocol.legacy_reply import Reply, escaped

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


class JsvError(JsvdError):
    """The JSV broke the protocol. `line` is what it sent, whole, and may hold a job's secrets."""

    def __init__(self, message: str, line: str = "") -> None:
        super().__init__(message)
        self.line = line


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
        job = escaped("\0".join(messages)).replace("\0", "\n")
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
