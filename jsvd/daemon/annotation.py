"""`annotate`: says in a job's context what the policy did to it, where `qstat -j` shows it.

The annotation is added to the reply and never to the Decision, so nothing else takes it for an edit.

A JSV can only replace the whole context, and the engine reads that text in its own way: it collapses spaces,
and after a quote no comma separates any more. So the annotation comes first, and has neither quotes nor
commas. A job whose own variables would not survive being sent back gets no annotation.
"""

import functools
import re
from collections.abc import Iterator

from jsvd.daemon.edit_summary import summarise
from jsvd.job.params import LINE_LIMIT
from jsvd.job.reserved import ANNOTATION, FROM_CLIENT, client_claim, take
from jsvd.job.text import printable
from jsvd.policy.decision import Decision
from jsvd.policy.policy import Policy
from jsvd.policy.secrets import Secrets

LENGTH = 500  # in bytes, and so in characters too
_MORE = "... (see qwhy)"
_CLIENT_ACTED = "a client JSV claims to have acted on it (see qwhy)"
_READ_DIFFERENTLY = re.compile(r"""  |^ | $|(?:^|,)[-+=,]|^[^'"]*+['"][^,]*+,""")
_CONTEXT_BYTES = LINE_LIMIT - LENGTH - 100

# Any user can read `qstat -j`, so `visible_env` does not apply.
_secrets = functools.lru_cache(2)(lambda read: Secrets((), read))


def annotated(decision: Decision, policy: Policy) -> dict[str, str | None]:
    """The parameters to send for an accepted job: the policy's edits, and the context if it must change."""
    params = {} if decision.audit else decision.params
    context = (params["ac"] if "ac" in params else decision.draft.sent.get("ac")) or ""
    brought, own = take(context, ANNOTATION)
    text = "" if decision.audit else annotation(decision, policy)
    if brought is None and not (text and _survives(own)):
        return params
    return params | {"ac": joined([f"{ANNOTATION}={text}"] if text else [], own)}


def joined(ours: list[str], own: str) -> str | None:
    """Our entries, and then the job's own. Those that cannot be sent back at all are lost."""
    if not _survives(own):
        entries = (" ".join(entry.split()) for entry in printable(own[:_CONTEXT_BYTES]).split(","))
        own = _cut(",".join(entry for entry in entries if entry[:1] not in "-+="), _CONTEXT_BYTES)
        own = take(own, ANNOTATION)[1]  # cutting may have made the name anew
    return ",".join([*ours, own] if own else ours) or None


def _survives(context: str) -> bool:
    return not context or (
        context.isprintable()
        and len(context.encode()) <= _CONTEXT_BYTES
        and not _READ_DIFFERENTLY.search(context)
    )


def annotation(decision: Decision, policy: Policy) -> str:
    """Empty if there is nothing to say. Only a client JSV repeats what an earlier client JSV claimed."""
    draft = decision.draft
    server, claim = draft.sent["CONTEXT"] == "server", client_claim(draft.sent)
    parts = [claim[:LENGTH]] if claim and not server else []
    length = 0
    for part in _parts(decision):
        parts.append(part)
        if (length := length + len(part)) > 2 * LENGTH:
            break
    if claim and server:
        parts.append(_CLIENT_ACTED)
    if not parts:
        return ""
    hide = _secrets(policy.secrets.read).hider(draft, with_edits=True)
    text = printable(" ".join(hide.in_start(" | ".join(parts), 2 * LENGTH).split()))
    text = text.replace(",", ";").replace("'", "\u2019").replace('"', "\u201d")
    text = text if server else FROM_CLIENT + text
    return text if len(text.encode()) <= LENGTH else _cut(text, LENGTH - len(_MORE)) + _MORE


def _parts(decision: Decision) -> Iterator[str]:
    """Each rule's edits, and then each rule's notes, which matter less if there is no room for all."""
    if decision.verdict == "correct":
        yield from summarise(decision)
    for result in decision.results:
        for note in result.notes if result.mode != "audit" else ():
            yield f"{result.rule} notes: {note}"


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
