"""Which rules a user can undo with qalter, which never calls a JSV."""

from collections.abc import Mapping

from jsvd.cli.checkup import Finding, ok, warning
from jsvd.cluster import parse
from jsvd.policy.policy import Policy

# The word in jsv_allowed_mod, and the fields that it lets qalter change.
_SWITCHES = {
    "A": "account",
    "a": "start_after",
    "ac": "ac",
    "ar": "advance_reservation",
    "binding": "binding",
    "c_interval": "checkpoint_interval",
    "c_occasion": "checkpoint_when",
    "ckpt": "checkpoint",
    "cwd": "cwd",
    "dl": "deadline",
    "e": "stderr",
    "h": "hold",
    "hold_jid": "hold_jobs",
    "hold_jid_ad": "hold_arrays",
    "i": "stdin",
    "j": "merge_stderr",
    "js": "job_share",
    "l_hard": "l",
    "l_soft": "soft",
    "M": "mail_to",
    "m": "mail_when",
    "masterq": "master_queues",
    "N": "name",
    "notify": "notify",
    "o": "stdout",
    "P": "project",
    "p": "priority",
    "pe_min": "pe slots max_slots",
    "q_hard": "queues",
    "q_soft": "soft_queues",
    "R": "reserve",
    "r": "rerun",
    "S": "shell_path",
    "v": "env",
}


def check_qalter(policy: Policy, configuration: Mapping[str, str]) -> list[Finding]:
    allowed = parse.names(configuration.get("jsv_allowed_mod", "none"))
    open_to = {word: _SWITCHES[word].split() for word in allowed if word in _SWITCHES}
    if "pe_name" not in allowed:  # -pe needs both words
        open_to.pop("pe_min", None)
    at_stake = [(rule, rule.dependencies.guards) for rule in policy.rules]
    guarded = {word for word in open_to for _, fields in at_stake if fields.intersection(open_to[word])}
    kept = ",".join(word for word in allowed if word not in guarded) or "none"
    found = []
    for rule, fields in at_stake:
        if words := [word for word in open_to if fields.intersection(open_to[word])]:
            changed = sorted(fields.intersection(field for word in words for field in open_to[word]))
            text = (
                f'Users can get round rule "{rule.name}" with qalter, which may change {", ".join(changed)}.'
            )
            found.append(warning("qalter", text, f"With `qconf -mconf`, set: jsv_allowed_mod {kept}"))
    opaque = [f'"{rule.name}"' for rule in policy.rules if rule.dependencies.site_code]
    if opaque and allowed:
        text = f"qalter may change {','.join(allowed)}; what {', '.join(opaque)} guards cannot be seen."
        found.append(
            warning(
                "qalter", text, "Take what your own code guards out of jsv_allowed_mod, with `qconf -mconf`."
            )
        )
    return found or [ok("qalter", "jsv_allowed_mod lets it undo no rule.")]
