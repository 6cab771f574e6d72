"""What an administrator and the users do on a throwaway host: follow the manual, and submit jobs."""

import contextlib
import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.rig.common import ROOT, wait_for
from tests.rig.engine import ENGINE

POLICY, SITE = "/etc/jsvd/policy.toml", "/etc/jsvd/site.py"
USERS = ("ann", "bob", "cat", "dan")
# The sections of the manual that are about packages alone. tests/deploy/ runs them.
PACKAGE_SECTIONS = (
    *("Install the .deb", "Install the .rpm", "Upgrade the .deb", "Upgrade the .rpm", "Remove the .deb"),
    *("Remove the .rpm", "Change over to a package"),
)


def manual():
    """The shell commands under each heading."""
    pages = ("install", "operating", "upgrading", "metrics", "failures")
    sections = re.split(r"(?m)^## ", "".join((ROOT / f"docs/{page}.md").read_text() for page in pages))
    found = {
        text.partition("\n")[0]: re.findall(r"(?s)```(?:sh|console)\n(.*?)```", text) for text in sections
    }
    return {heading: "".join(blocks) for heading, blocks in found.items() if blocks}


def submit(host, name="job", user="bob"):
    return host.qsub("-N", name, "-b", "y", "true", user=user)


def shims(host):
    """The file of each shim that qmaster has running."""
    pids = host.run("pgrep", "-x", "jsvshim").stdout.split()
    return host.run("readlink", *(f"/proc/{pid}/exe" for pid in pids)).stdout.splitlines()


def start_shims(host, file=None):
    """One job at a time until each of qmaster's threads has its own: docs/failures.md says why."""

    def started():
        assert submit(host).returncode == 0
        found = shims(host)
        return len(found) == ENGINE.shims and (file is None or set(found) == {file})

    wait_for(started, "every shim")


def status(host):
    return json.loads(host.must("jsvd", "status", "--json"))


def revision(number):
    """A policy and its module, which both mark a job with their number."""
    policy = f"""
        [daemon]
        workers = 2
        [[rule]]
        set.ac.policy = "{number}"
        [[rule]]
        use = "site.py:mark"
        timeout = "2s"
        [[rule]]
        when = "matches(name, 'bad*')"
        reject = "Not {{name}}."
    """
    site = (
        f"def mark(job, rule):\n    job.ac['module'] = '{number}'\n    job.ac['own'] = job.user + job.name\n"
    )
    return policy, site


def put(host, policy, site):
    host.write(SITE, site)
    host.write(POLICY, policy)


class Traffic:
    """Four users who submit without a pause. Each result is (user, name, the revisions allowed, qsub's)."""

    def __init__(self, host):
        self.host, self.results, self.good = host, [], [0]
        self.in_force = 0
        self._stop = threading.Event()
        self._logged = len(host.messages.splitlines())

    def _submit(self, user):
        for number in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
            name, oldest = f"{'bad' if number % 3 == 2 else 'good'}{number}", self.in_force
            done = submit(self.host, name, user)
            self.results.append((user, name, [one for one in self.good if one >= oldest], done))

    @contextlib.contextmanager
    def running(self):
        put(self.host, *revision(0))
        self.host.must("jsvd", "reload")
        start_shims(self.host)
        self.host.clear()
        with ThreadPoolExecutor(len(USERS)) as pool:
            submitters = [pool.submit(self._submit, user) for user in USERS]
            try:
                self.pass_some()
                yield self
                self.pass_some()
            finally:
                self._stop.set()
        for submitter in submitters:
            submitter.result()
        self._check()

    def pass_some(self):
        count = len(self.results) + 8
        wait_for(lambda: len(self.results) >= count, "more jobs")

    def _check(self):
        logged = [line for line in self.host.messages.splitlines()[self._logged :] if "jsvshim:" in line]
        assert logged == [], "\n".join([*logged, self.host.journal[-2000:]])
        listing = self.host.must("qstat", "-j", "*")
        queued = dict(re.findall(r"(?s)job_number: +(\d+).*?\ncontext: +(\S+)", listing))
        for user, name, allowed, done in self.results:
            if name.startswith("bad"):
                assert done.returncode and f"Not {name}." in done.stderr, done.stderr
            else:
                assert done.returncode == 0, done.stderr
                marks = dict(pair.split("=") for pair in queued.pop(done.stdout.strip()).split(","))
                assert marks["own"] == user + name
                assert marks["policy"] == marks["module"] and int(marks["policy"]) in allowed
        assert not queued
        print(f"{len(self.results)} jobs")
