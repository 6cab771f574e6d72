"""Policies whose answers show which revision ran, and quick commands for a running daemon."""

import json

from click.testing import CliRunner

from jsvd.cli import main
from tests.rig.daemon import write_files


def says(word):
    return f'[[rule]]\nreject = "{word}"\n'


def version(word):
    """A policy, its module and a module that this imports. Each adds its word to the rejection."""
    rule = '[[rule]]\nuse = "site.py:f"\ntimeout = "2s"\n'
    function = f"def f(job, rule):\n    rule.reject(rule.options['word'] + '{word}' + beside.W)\n"
    return {
        "policy.toml": f'daemon.workers = 1\n{rule}with.word = "{word}"\n',
        "site.py": f"import beside\n{function}",
        "beside.py": f"W = '{word}'\n",
    }


def put(daemon, files):
    write_files(daemon.directory, files)
    daemon.load(files["policy.toml"])


def run(daemon, *words, status=0, **env):
    """In this process, which is much quicker."""
    own = {"JSVD_SOCKET": str(daemon.socket), "SGE_ROOT": "/nonexistent", "SUDO_USER": None}
    done = CliRunner().invoke(main, list(map(str, words)), env=own | env)
    assert done.exit_code == status, (done.output, done.exception)
    return done


def answer(daemon, *words, status=0):
    return json.loads(run(daemon, *words, "--json", status=status).stdout)


def revisions(daemon):
    return [entry["revision"] for entry in answer(daemon, "policy", "log")]
