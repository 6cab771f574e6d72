"""The data of `jsvd status`."""

import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jsvd.daemon.drain import Drain
from jsvd.daemon.service import Service
from jsvd.policy.schema import JOB_DEADLINE
from jsvd.process.clock import steady_time


def status(
    service: Service, path: Path, trusted: bool, revisions_error: str | None, metrics_error: str | None
) -> dict[str, Any]:
    """`path` is the policy's file. An error text may contain a secret, so only a trusted peer gets it."""
    now = steady_time()
    running, drain = service.running, service.draining(time.time())
    policy, readings, watcher = running.policy, running.readings, running.watcher
    history_state, scanned = service.recorder.history.status(), running.scans.summary

    usage = service.usage.status()

    def shown(error: str | None) -> str | None:
        return error if trusted or error is None else "(ask your administrator)"

    return {
        "pid": os.getpid(),
        "uid": os.geteuid(),
        "started_at": service.started_at,
        "trusted": trusted,
        "trusted_uids": sorted(running.trusted),
        "deadline": JOB_DEADLINE,
        "state_dir": str(service.state_dir.absolute()),
        "policy": str(path),
        "revision": policy.revision,
        "mode": "audit" if policy.audit else "enforce",
        "rules": len(policy.rules),
        "loaded_at": running.loaded_at,
        "last_reload_successful": service.reload_succeeded,
        "rolled_back": running.is_rollback,
        "fallback": running.is_fallback,
        "revisions_error": shown(revisions_error),
        "submissions": sum(service.recorder.counts.submissions.values()),
        "drain": drain_status(drain),
        "history": history_state | {"error": shown(history_state["error"])},
        "metrics_error": metrics_error,
        "workers": {
            name: {
                "size": pool.size,
                "idle": len(pool.idle),
                "busy": pool.busy,
                "restarts": pool.restarts.total(),
            }
            for name, pool in running.workers.pools.items()
        },
        "lookups": {
            name: {
                "age": now - readings[name].at if name in readings else None,
                "usable": running.has_usable(name, now),
                "error": shown(refresher.error),
            }
            for name, refresher in running.refreshers.items()
        },
        "cluster": watcher
        and {
            "age": watcher.snapshot and now - watcher.read_at,
            "usable": running.snapshot(now) is not None,
            "error": shown(watcher.error),
        },
        "usage": usage and usage | {"error": shown(usage["error"])},
        "scan": policy.scan
        and asdict(scanned) | {"action": policy.scan.action, "error": shown(scanned.error)},
    }


def drain_status(drain: Drain | None) -> dict[str, Any] | None:
    return {**asdict(drain), "reason": drain.reason} if drain else None
