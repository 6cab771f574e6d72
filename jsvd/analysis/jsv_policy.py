"""An executable JSV as a policy of one `jsv` rule, for the commands that take either."""

import os
from pathlib import Path

from jsvd.expression.dependencies import ANY_VARIABLE, Dependencies
from jsvd.job.dialect import UNKNOWN_ENGINE
from jsvd.job.resources import STOCK
from jsvd.policy.policy import CompiledRule, Policy, SiteCode
from jsvd.policy.schema import DaemonSettings, HistorySettings

ENGINE_TIMEOUT = 10.0  # seconds that qmaster gives a JSV for a job


def is_jsv(path: Path) -> bool:
    return path.suffix != ".toml" and path.is_file() and os.access(path, os.X_OK)


def policy_of_jsv(path: Path, like: Policy | None = None) -> Policy:
    """A JSV does not say which engine and resources the site has, so it takes those of `like`."""
    rule = CompiledRule(path.name, None, "enforce", "defer", ENGINE_TIMEOUT, action=SiteCode(path.absolute()))
    rule.dependencies = Dependencies(site_code=True, variables={ANY_VARIABLE})
    rule.files = (path,)
    return Policy(
        path=path,
        revision="",
        audit=False,
        rules=[rule],
        resources=like.resources if like else STOCK,
        dialect=like.dialect if like else UNKNOWN_ENGINE,
        site_resources=like.site_resources if like else {},
        data={},
        daemon=DaemonSettings(),
        history=HistorySettings(),
        cluster=like.cluster if like else None,
        lookups={},
    )


def jsv_rules(policy: Policy) -> list[CompiledRule]:
    return [one for one in policy.rules if isinstance(one.action, SiteCode) and one.action.function is None]
