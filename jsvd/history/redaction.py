"""Takes the values of variables out of an entry, wherever a rule or the submitter may have copied them."""

from collections.abc import Callable, Sequence
from typing import Any

from jsvd.history.record import StoredDecision, StoredRuleResult
from jsvd.policy import secrets
from jsvd.policy.secrets import HIDDEN

_WORK_LIMIT = 50_000_000  # characters searched for one job; past it, every text is hidden
_WORK_PER_TEXT = 200  # the fixed cost of each text, counted as characters
_IDENTITY = ("VERSION", "CONTEXT", "CLIENT", "USER", "GROUP", "JOB_ID", "CMDARGS")


class Redactor:
    """`visible` is the policy's visible_env; `read` names the variables that its rules read, or has `*`."""

    def __init__(self, visible: Sequence[str], read: Sequence[str]) -> None:
        self._secrets = secrets.Secrets(visible, read)

    def redact(self, entry: StoredDecision) -> StoredDecision:
        """Return the entry without the values of variables that are not visible.

        Copies of those values are hidden too. Values that `Secrets` marks as "searched" are looked for
        everywhere. If a rule may read any variable, the other values are also looked for in what the rules
        wrote.
        """
        env: dict[str, str | None] = dict.fromkeys(entry.env)
        searched, others = [], []
        secrecy = self._secrets.secrecy
        for name, value in entry.env.items():
            kind = secrecy(name)
            if kind == "visible":
                env[name] = value
            elif value and kind == "searched":
                searched.append(value)
            elif value and self._secrets.reads_all:
                others.append(value)
        results = list(entry.results)
        for index in {at for at, result in enumerate(results) for change in result.changes if change[0]}:
            results[index] = self._without_values(results[index], searched)
        params = entry.params
        own = (params["USER"], params["GROUP"])
        if searched and (hide := _hider(searched, "\0".join(params.values()), own)):
            paths = {k: _path_hidden(params[k], searched, own) for k in ("cwd", "CMDNAME") if k in params}
            params = {k: v if k in _IDENTITY else hide(v) for k, v in params.items()} | paths
        if searched or others:
            shown = {name: value for name, value in env.items() if value}
            if shown and (hide := _hider(searched, "\0".join(shown.values()), own)):
                env |= {name: hide(value) for name, value in shown.items()}
            texts = "\0".join(_texts(results))
            if hide := _hider(searched + others, texts, own, "\0".join(params.values())):
                results = [_redacted_result(result, hide) for result in results]
        return StoredDecision._make((*entry[:4], params, env, *entry[6:9], results, entry.steady))

    def _without_values(self, result: StoredRuleResult, searched: list[str]) -> StoredRuleResult:
        changes = []
        for is_env, name, before, after in result.changes:
            if is_env and (kind := self._secrets.secrecy(name)) != "visible":
                if after and kind == "searched":
                    searched.append(after)
                before, after = None if before is None else HIDDEN, None if after is None else HIDDEN
            changes.append((is_env, name, before, after))
        return result._replace(changes=changes)


def without_errors(entry: StoredDecision) -> StoredDecision:
    """Only the administrator may see the errors that the site's own code raised."""
    return entry._replace(results=[result._replace(error=None) for result in entry.results])


def _path_hidden(path: str, searched: list[str], own: Sequence[str]) -> str:
    """Hide secrets in a path, except those that are its parent directories.

    Most jobs run under a directory such as $HOME, and `replay` needs their real paths.
    """
    rest = [one for one in searched if one[0] != "/" or not f"{path}/".startswith(f"{one.rstrip('/')}/")]
    hide = _hider(rest, path, own)
    return hide(path) if hide else path


def _hider(values: list[str], text: str, own: Sequence[str], public: str = "") -> Callable[[str], str] | None:
    """A function that hides those of `values` that occur in `text`, or None if none does.

    A value that also occurs in `public` is stored anyway, and is not hidden.
    """
    if len(values) * (len(text) + len(public) + _WORK_PER_TEXT * text.count("\0")) > _WORK_LIMIT:
        return lambda _: HIDDEN
    found = [form for form in secrets.secrets_in(text, values, own) if form not in public]
    return secrets.Hider(found) if found else None


def _texts(results: list[StoredRuleResult]) -> list[str]:
    texts: list[str] = []
    for result in results:
        for _, name, before, after in result.changes:
            texts += (name, before or "", after or "")
        texts += (*result.reasons, *result.notes, *result.details, result.error or "")
    return texts


def _redacted_result(result: StoredRuleResult, hide: Callable[[str], str]) -> StoredRuleResult:
    def value(text: Any) -> Any:
        return text if text in (None, HIDDEN) else hide(text)

    return result._replace(
        changes=[
            (is_env, hide(name) if is_env else name, value(before), value(after))
            for is_env, name, before, after in result.changes
        ],
        reasons=list(map(hide, result.reasons)),
        notes=list(map(hide, result.notes)),
        details=list(map(hide, result.details)),
        error=value(result.error),
    )
