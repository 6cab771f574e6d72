"""The engine's messages, as the shim forwards them, to a job."""

from jsvd.job.dialect import ALIASES, UNKNOWN_ENGINE, Dialect
from jsvd.job.draft import Draft
from jsvd.job.errors import BadRequest
from jsvd.job.fields import FIELDS
from jsvd.job.resources import Resources
from jsvd.job.verdicts import SIDES

MESSAGE_LIMIT = 200_000
_BOTH_NAMES = {name: (alias, name) for alias, name in ALIASES.items()}
DATES = [field.params[0] for field in FIELDS.values() if field.kind == "time"]


def decode(payload: bytes, resources: Resources, dialect: Dialect = UNKNOWN_ENGINE) -> Draft:
    """`payload` is the job's messages joined by NUL bytes. An ambiguous job raises BadRequest."""
    messages = payload.decode("utf-8", "surrogateescape").split("\0", MESSAGE_LIMIT)
    if len(messages) > MESSAGE_LIMIT:
        raise BadRequest(f"The job has over {MESSAGE_LIMIT:,} arguments and variables. Pass them in a file.")
    params: dict[str, str] = {}
    env: dict[str, str] = {}
    for message in messages:
        if message[:6] == "PARAM ":
            name, _, value = message[6:].partition(" ")
            if name in params:
                raise BadRequest(f"The job is ambiguous: it gives {name[:40]} twice. {_LINE_BREAKS}")
            params[name] = value
        elif message[:8] == "ENV ADD ":
            name, _, value = message[8:].partition(" ")
            env[name] = value
        else:
            raise BadRequest(f"The job is ambiguous: it holds a line that is not a parameter. {_LINE_BREAKS}")
    if "USER" not in params or "GROUP" not in params or params.get("CONTEXT") not in SIDES:
        raise BadRequest("The job came without its user, group or context.")
    for name in DATES:
        if name in params:
            params[name] = shift_month(params[name], 1)
    aliased = False
    for alias, name in ALIASES.items():
        if alias in params:
            params.setdefault(name, params.pop(alias))
            aliased = True
    return Draft(params, env, resources, dialect, None, aliased)


_LINE_BREAKS = "If an argument or option holds a line break, put it in a script instead."


def shift_month(date: str, by: int) -> str:
    """The engine counts months from 0 in what it sends, and from 1 in what it reads."""
    if not (date[4:6].isascii() and date[4:6].isdigit()):
        raise BadRequest(f"The job's time {date[:40]} cannot be read.")
    return f"{date[:4]}{int(date[4:6]) + by:02}{date[6:]}"


def messages_of(params: dict[str, str], env: dict[str, str], dialect: Dialect = UNKNOWN_ENGINE) -> list[str]:
    """The inverse of `decode`: what the engine would send for this job."""
    sent = params | {name: shift_month(params[name], -1) for name in DATES if name in params}
    names = _BOTH_NAMES if dialect.scopes else {}
    messages = [f"PARAM {each} {value}" for name, value in sent.items() for each in names.get(name, (name,))]
    return messages + [f"ENV ADD {name} {value}" for name, value in env.items()]
