"""Guesses from a JSV's text what it reads besides the job. No comparison can vary these inputs."""

import re
from dataclasses import replace

from jsvd.analysis.compare.constants import site_texts
from jsvd.analysis.jsv_policy import jsv_rules
from jsvd.policy.policy import Policy

_SIGNS = {
    "clock": r"\b(localtime|gmtime|strftime|datetime)|[`(]date\b|\bclock seconds",
    "groups": r"\bgetgr(nam|gid|ent|all|ouplist)|\bgetpw(nam|ent)|\bgetent\b|\bid +-\w*[Gg]|[`(]groups\b",
    "files": r"\b[fp]?open\b|[`(]\.?/\w|\bq(conf|stat|host)\b|\b(cat|grep|awk)\b.*/|\bldapsearch\b",
}


def outside_inputs(policy: Policy) -> list[str]:
    """Of "clock", "groups" and "files", those that its JSVs show a sign of."""
    text = "\n".join(site_texts(replace(policy, rules=jsv_rules(policy))))
    return [name for name, sign in _SIGNS.items() if re.search(sign, text)]
