"""Takes the values of variables out of an entry, wherever a rule or the submitter may have copied them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jsvd.history.record import StoredDecision, StoredRuleResult
from jsvd.policy import secrets
from jsvd.policy.secrets import HIDDEN

_WORK_LIMIT = 50_000_000  # characters searched for one job; past it, every text is hidden
_WORK_A_TEXT = 200
_IDENTITY = ("VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID", "CMDARGS")


class Redactor:
    """`visible` is the policy's visible_env; `read` names the variables that its rules read, or has `*`."""

    def __init__(self, visible: Sequence[str], read: Sequence[str]) -> None:
        self._secrets = secrets.Secrets(visible, read)

    def cover(self, entry: StoredDecision) -> StoredDecision:
        env: dict[str, str | None] = dict.fromkeys(entry.env)
        suspects, others = [], []
        secrecy = self._secrets.secrecy
        for name, value in entry.env.items():
            kind = secrecy(name)
            if kind == "visible":
                env[name] = value
            elif value and kind == "searched":
                suspects.append(value)
            elif value and self._secrets.reads_all:
                others.append(value)
        results = list(entry.results)
        for index in {at for at, part in enumerate(results) for change in part.changes if change[0]}:
            results[index] = self._without_values(results[index], suspects)
        params = entry.params
        own = (params["USER"], params["GROUP"])
        if suspects and (hide := _hider(suspects, "\0".join(params.values()), own)):
            paths = {k: _path_hidden(params[k], suspects, own) for k in ("cwd", "CMDNAME") if k in params}
            params = {k: v if k in _IDENTITY else hide(v) for k, v in params.items()} | paths
        if suspects or others:
            shown = {name: value for name, value in env.items() if value}
            if shown and (hide := _hider(suspects, "\0".join(shown.values()), own)):
                env |= {name: hide(value) for name, value in shown.items()}
            texts = "\0".join(_texts(results))
            if hide := _hider(suspects + others, texts, own, "\0".join(params.values())):
                results = [_reworded(part, hide) for part in results]
        time, revision, verdict, audit, _, _, groups, ocs, whole, _ = entry  # quicker than _replace
        return StoredDecision(time, revision, verdict, audit, params, env, groups, ocs, whole, results)

    def _without_values(self, part: StoredRuleResult, suspects: list[str]) -> StoredRuleResult:
        changes = []
        for is_env, name, before, after in part.changes:
            if is_env and (kind := self._secrets.secrecy(name)) != "visible":
                if after and kind == "searched":
                    suspects.append(after)
                before, after = None if before is None else HIDDEN, None if after is None else HIDDEN
            changes.append((is_env, name, before, after))
        return part._replace(changes=changes)


def _path_hidden(path: str, suspects: list[str], own: Sequence[str]) -> str:
    """Most jobs' folders lie under a variable such as HOME, and rules must still be replayed on those."""
    rest = [one for one in suspects if one[0] != "/" or not f"{path}/".startswith(f"{one.rstrip('/')}/")]
    hide = _hider(rest, path, own)
    return hide(path) if hide else path


def _hider(values: list[str], text: str, own: Sequence[str], public: str = "") -> Callable[[str], str] | None:
    """What hides those of `values` that are in `text`. One that is in `public` is stored anyway."""
    if len(values) * (len(text) + len(public) + _WORK_A_TEXT * text.count("\0")) > _WORK_LIMIT:
        return lambda _: HIDDEN
    found = [form for form in secrets.secrets_in(text, values, own) if form not in public]
    return functools.partial(secrets.hide, found) if found else None


def _texts(results: list[StoredRuleResult]) -> list[str]:
    texts: list[str] = []
    for part in results:
        for _, name, before, after in part.changes:
            texts += (name, before or "", after or "")
        texts += (*part.reasons, *part.notes, *part.details, part.error or "")
    return texts


def _reworded(part: StoredRuleResult, hide: Callable[[str], str]) -> StoredRuleResult:
    def value(text: Any) -> Any:
        return text if text in (None, HIDDEN) else hide(text)

    return part._replace(
        changes=[
            (is_env, hide(name) if is_env else name, value(before), value(after))
            for is_env, name, before, after in part.changes
        ],
        reasons=list(map(hide, part.reasons)),
        notes=list(map(hide, part.notes)),
        details=list(map(hide, part.details)),
        error=value(part.error),
    )
