"""Small clusters for `pack` and `vaults`, and their usage."""

import contextlib
import os
import time
from datetime import datetime
from unittest import mock

from jsvd.cluster.current_usage import Usage
from jsvd.rules.pack.clock import moment_text
from tests.rig.offline_cluster import offline_snapshot
from tests.rig.random_cluster import record
from tests.rig.simulated import example_cluster


def plain_cluster(queues, complexes=(), capacities="NONE"):
    """Queues as {name: settings}: by default without limits, and with 8 slots on each of fzn1 and fzn2."""
    example = example_cluster()
    plain = {"hostlist": "fzn1 fzn2", "slots": 8, "pe_list": "smp mpi"}
    plain |= dict.fromkeys(("h_rt", "h_vmem", "h_fsize"), "INFINITY")
    hosts = {"fzn1": "NONE", "fzn2": "NONE", "global": capacities}
    return {
        "complexes": list(complexes),
        "userset": example["userset"],
        "project": {},
        "host": {
            name: record(example["host"]["fzn1"], hostname=name, complex_values=values, xprojects="NONE")
            for name, values in hosts.items()
        },
        "hgrp": {},
        "pe": {name: record(example["pe"][name], xuser_lists="NONE") for name in ("smp", "mpi")},
        "queue": {
            name: record(example["queue"]["short.q"], qname=name, **plain | settings)
            for name, settings in queues.items()
        },
        "rqs": {},
    }


def plain_snapshot(queues, **more):
    return offline_snapshot(plain_cluster(queues, **more))


def in_use(snapshot, taken_at, queues=None):
    """The snapshot with usage. A queue is empty unless `queues` gives its `used` and so on."""
    document = {}
    for name, queue in snapshot.queues.items():
        given = (queues or {}).get(name, {})
        free = queue.total_slots - given.get("used", 0)
        document[name] = {"free": free, "used": 0, "reserved": 0, "total": queue.total_slots}
        document[name] |= {"enabled": True, "usable": True, "jobs_by_user": {}} | given
    return snapshot.with_usage(Usage.from_document({"taken_at": taken_at, "queues": document, "quotas": []}))


@contextlib.contextmanager
def time_zone(name):
    """This process's local time, for the length of the block."""
    try:
        with mock.patch.dict(os.environ, TZ=name):
            time.tzset()
            moment_text.cache_clear()
            assert time.tzname[0] != time.tzname[1] or name == "UTC", "install tzdata"
            yield
    finally:
        time.tzset()
        moment_text.cache_clear()


def stamp(text):
    """A local time, or one with its offset, in seconds."""
    return datetime.fromisoformat(text).timestamp()
