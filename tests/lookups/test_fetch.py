import os

import pytest

from jsvd.lookups.fetch import Fetcher
from jsvd.policy.schema import LookupSettings
from tests.rig.common import alive, wait_for
from tests.rig.daemon import jsvd, write_files


def command(scratch, script, **settings):
    write_files(scratch, {"fetch": script})
    return Fetcher(LookupSettings(command=[str(scratch / "fetch")], format="lines", **settings), scratch)


def failure_of(fetcher):
    with pytest.raises(ValueError) as caught:
        fetcher.fetch()
    return str(caught.value)


def test_a_command_runs_beside_the_policy_with_nothing_to_read_and_may_warn(scratch):
    assert command(scratch, "#!/bin/sh\ncat; pwd; seq 99999 >&2").fetch() == (str(scratch),)


def test_unchanged_content_gives_the_very_same_value(scratch):
    fetcher = command(scratch, "#!/bin/sh\necho a")
    assert fetcher.fetch() is fetcher.fetch()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("#!/bin/sh\necho half; echo cannot reach ldap >&2; exit 3", "exit status 3: cannot reach ldap"),
        ("#!/bin/sh\necho half; kill -9 $$", "signal 9, Killed"),
        ("#!/bin/sh\nyes", "it is over the limit of 8 MiB"),
        ("#!/bin/sh\r\necho a\r\n", "check the file and its #! line"),
        ("echo a", "check the file and its #! line"),
    ],
)
def test_a_command_that_fails_gives_no_value_and_names_the_cause(scratch, script, cause):
    message = failure_of(command(scratch, script))
    assert message.startswith(f"{scratch}/fetch: ") and message.endswith(cause)


@pytest.mark.parametrize("end", ["wait", "exec >&- 2>&-; wait", "exit"])
def test_at_its_timeout_a_command_is_killed_with_all_that_it_started(scratch, end):
    quiet = ">&- 2>&-" if end.startswith("exec") else ""
    fetcher = command(scratch, f"#!/bin/sh\nsleep 600 {quiet} & echo $! >pid; {end}", timeout=1)
    assert "no answer in 1 s" in failure_of(fetcher)
    wait_for(lambda: not alive(int((scratch / "pid").read_text())))


def test_a_leftover_process_that_holds_only_stderr_does_not_fail_the_command(scratch):
    assert command(scratch, "#!/bin/sh\nsleep 600 >/dev/null & echo a").fetch() == ("a",)


def test_a_file_that_cannot_be_read_names_the_cause(scratch):
    (scratch / "a directory.txt").mkdir()
    os.mkfifo(scratch / "stuck.txt")
    for name, cause in [
        ("absent.txt", "No such file or directory"),
        ("a directory.txt", "Is a directory"),
        ("stuck.txt", "no answer in 1 s"),
    ]:
        fetcher = Fetcher(LookupSettings(file=str(scratch / name), timeout=1), scratch)
        assert failure_of(fetcher) == f"{scratch / name}: {cause}"


def test_lint_reads_each_lookup_and_warns(scratch):
    write_files(scratch, {"policy.toml": 'lookup.hours.file = "hours.csv"', "hours.csv": "a;b\nx;1,5\n"})
    done = jsvd("lint", "-c", scratch / "policy.toml")
    assert done.returncode == 0 and f"lookup hours: {scratch}/hours.csv: line 2 has 1,5" in done.stderr
