"""The two context variables that belong to jsvd: `jsvd`, the annotation, and `jsvd_ask`, a question."""

from collections.abc import Mapping

ANNOTATION = "jsvd"
QUESTION = "jsvd_ask"
FROM_CLIENT = "client JSV: "  # how a client JSV's annotation begins


def take(context: str, name: str) -> tuple[str | None, str]:
    """The value of one variable, or None if there is none; and the context without it.

    Spaces around a name do not count, because `qstat -j` would hardly show them.
    """
    if name not in context:
        return None, context
    found, others = None, []
    for entry in context.split(","):
        key, _, value = entry.partition("=")
        if key.strip() == name:
            found = value
        else:
            others.append(entry)
    return found, ",".join(others)


def without(params: Mapping[str, str], name: str) -> dict[str, str]:
    """A job's parameters without that context variable."""
    rest = take(params.get("ac", ""), name)[1]
    return {key: rest if key == "ac" else value for key, value in params.items() if rest or key != "ac"}


def client_claim(params: Mapping[str, str]) -> str | None:
    """What a client JSV says that it did to the job. The submitter could have written the same."""
    text = take(params.get("ac", ""), ANNOTATION)[0] or ""
    return text.removeprefix(FROM_CLIENT) if text.startswith(FROM_CLIENT) else None
