"""A policy keeps the files that it was loaded from, and loads again from them alone."""

import shutil

import pytest

from jsvd.analysis.offline import OfflineEvaluator
from jsvd.job.draft import Draft
from jsvd.policy.errors import PolicyError
from jsvd.policy.facts import Facts
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS

FILES = {
    "policy.toml": '[[rule]]\r\nuse = "lib/rules.py:check"\r\n',
    "lib/rules.py": "import json\nfrom site_words import no\ndef check(job, rule): rule.reject(no.TEXT)\n",
    "lib/site_words/__init__.py": "",
    "lib/site_words/no.py": "from .deep import TEXT\n",
    "lib/site_words/deep.py": "TEXT = 'As it was.'\n",
}


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory / "policy.toml"


def test_a_stored_policy_runs_its_own_python_whatever_is_on_the_disk(tmp_path):
    path = write(tmp_path, FILES | {"lib/json.py": "", "lib/unused.py": ""})
    first = load_policy(path, BUILTINS)
    assert first.files == {tmp_path / name: text.encode() for name, text in FILES.items()}
    assert next(iter(first.files)) == path
    write(tmp_path, {"lib/site_words/deep.py": "TEXT = 'Changed.'\n"})
    assert load_policy(path, BUILTINS).revision != first.revision
    shutil.rmtree(tmp_path / "lib")
    path.write_text("broken")
    again = load_policy(path, BUILTINS, first.files)
    assert (again.revision, again.files, again.warnings) == (first.revision, first.files, [])
    with OfflineEvaluator(again) as evaluator:
        draft = Draft({"USER": "alice"}, {}, again.resources, again.dialect)
        assert evaluator.decide(draft, Facts(0, ())).reasons == ["As it was."]


def test_a_file_that_was_not_stored_is_not_taken_from_the_disk(tmp_path):
    path = write(tmp_path, FILES)
    with pytest.raises(PolicyError, match=r"rules\.py: it is not in the stored revision"):
        load_policy(path, BUILTINS, {path: path.read_bytes()})


def test_a_jsv_runs_from_the_disk_and_a_change_in_it_is_pointed_out(tmp_path):
    text = '[[rule]]\nuse = "jsv"\nwith.command = "sh old.sh"\n'
    path = write(tmp_path, {"policy.toml": text, "old.sh": "echo 1\n"})
    first = load_policy(path, BUILTINS)
    assert list(first.files) == [path, tmp_path / "old.sh"]
    assert load_policy(path, BUILTINS, first.files).revision == first.revision
    write(tmp_path, {"old.sh": "echo 2\n"})
    again = load_policy(path, BUILTINS, first.files)
    assert again.revision != first.revision and again.files[tmp_path / "old.sh"] == b"echo 2\n"
    assert "old.sh has changed since this revision was stored" in str(again.warnings[0])
