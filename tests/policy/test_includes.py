"""A policy in several files."""

import os
from pathlib import Path

import pytest

from jsvd.lookups.fetch import fetch_all
from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.policy import decide, edits

ALL = '[[rule]]\ninclude = "policy.d/*.toml"\n'


def rule(name, body='note = "Seen."'):
    return f'[[rule]]\nname = "{name}"\n{body}\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **files):
        """`a` stands for policy.d/a.toml."""
        named = {name if "." in name else f"policy.d/{name}.toml": one for name, one in files.items()}
        for name, content in {"policy.toml": text, **named}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content)
            Path(name).chmod(0o755)
        return load_policy(Path("policy.toml"), BUILTINS)

    return load


@pytest.fixture
def mistakes(load):
    def mistakes(text, **files):
        with pytest.raises(PolicyError) as caught:
            load(text, **files)
        return [f"{one.file}:{one.line}: {one.message}" for one in caught.value.mistakes]

    return mistakes


def outcomes(policy, line="job.sh", **facts):
    return {result.rule: result.outcome for result in decide(policy, line, **facts).results}


def test_rules_stand_where_they_are_included_in_the_order_of_their_files(load):
    policy = load(rule("first") + ALL + rule("last"), b=rule("b"), a=rule("a") + '[[rule]]\nnote = "x"')
    assert [one.name for one in policy.rules] == ["first", "a", "a-rule-2", "b", "last"]


def test_leftovers_and_directories_are_passed_over(load):
    endings = "~ # .bak .orig .rej .swp .dpkg-old .dpkg-dist .ucf-new .rpmnew .rpmsave .pacnew .save.1"
    names = [".#a.toml", "._a.toml", "#a.toml#", "a.bak.toml", "sub/b.toml"]
    names += [f"a.toml{ending}" for ending in endings.split()]
    files = {f"policy.d/{name}": "not TOML" for name in names}
    policy = load('[[rule]]\ninclude = "policy.d/*"', a=rule("a"), old=rule("old"), **files)
    assert [one.name for one in policy.rules] == ["a", "old"]


def test_when_is_tried_once_and_lets_are_computed_either_way(load):
    inner = rule("cut", 'set.pe = "smp"\nset.slots = 2') + rule("then", 'let.wide = "slots > 1"\nnote = "x"')
    policy = load(ALL + 'when = "slots > 8"\n' + rule("after", 'when = "let.wide"\nnote = "x"'), a=inner)
    assert outcomes(policy, "-pe smp 9 x") == {"cut": "correct", "then": "unchanged", "after": "unchanged"}
    assert outcomes(policy, "-pe smp 8 x") == {"cut": "unmatched", "then": "unmatched", "after": "unchanged"}


def test_each_rule_depends_on_the_when_and_fails_with_it(load):
    inner = rule("soft", 'reject = "No."\non_error = "skip"') + rule("hard", 'reject = "No."')
    policy = load(ALL + "when = \"'x' in groups\"", a=inner)
    assert all("groups" in one.condition.reads & one.dependencies.guards for one in policy.rules)
    assert outcomes(policy, groups=None) == {"soft": "error", "hard": "error"}
    assert decide(policy, groups=None).verdict == "defer"


def test_one_scope_cannot_hide_from_an_includes_when(load):
    text = '[daemon]\nengine = "ocs-9.1"\n' + ALL + 'when = "l.h_vmem is None"'
    policy = load(text, a=rule("edit", 'set.account = "x"') + rule("refuse", 'reject = "No."'))
    found = outcomes(policy, "-pe mpi 4 -scope master -l h_vmem=1G job.sh")
    assert found == {"edit": "unmatched", "refuse": "reject"}


def test_accept_ends_only_its_own_file_and_what_that_includes(load):
    a = rule("out", "when = \"user == 'alice'\"\naccept = true") + '[[rule]]\ninclude = "in/x.toml"\n'
    files = {"a": a + rule("a"), "b": rule("b"), "policy.d/in/x.toml": rule("x", "accept = true")}
    policy = load(ALL + rule("last"), **files)
    assert list(outcomes(policy).values()) == ["accept", "unreached", "unreached", "unchanged", "unchanged"]
    assert list(outcomes(policy, user="bob").values()) == ["unmatched", "accept", *["unchanged"] * 3]
    assert outcomes(load(rule("top", "accept = true") + ALL)) == {"top": "accept"}


def test_exceptions_reach_down_but_not_up_or_sideways(load):
    spare = '[[exception]]\nrules = {}\nusers = ["{}"]\nreason = "x"\n'
    a = rule("a") + spare.format('["*", "b"]', "alice")
    policy = load(ALL + rule("top") + spare.format('"*"', "root"), a=a, b=rule("b"))
    assert outcomes(policy) == {"a": "excepted", "b": "unchanged", "top": "unchanged"}
    assert set(outcomes(policy, user="root").values()) == {"excepted"}
    (warning,) = policy.warnings
    assert (warning.file, warning.line) == ("policy.d/a.toml", 5) and "reach no other" in warning.message


def test_tables_are_shared_and_paths_start_at_the_included_file(load):
    jsv = "while read a b; do case $a in START) echo STARTED;;\n"
    jsv += "BEGIN) echo RESULT STATE REJECT Old.;; esac; done"
    a = '[resources]\ngpu = "int"\n[data]\nmost = 4\n'
    a += '[lookup.kinds]\ncommand = "cat kinds"\nformat = "lines"\n'
    a += rule("py", 'use = "own.py:check"') + rule("old", 'use = "jsv"\nwith.command = "sh old.sh"')
    files = {"./policy.d/kinds": "a100\n", "policy.d/old.sh": jsv}
    files["policy.d/own.py"] = "def check(job, rule): rule.reject('Python.')"
    policy = load(rule("top", 'set.l.gpu = "{data.most}"') + ALL, a=a, **files)
    assert decide(policy).reasons == ["Python.", "Old."]
    assert list(fetch_all(policy, 0)[0]["kinds"].value) == ["a100"]
    assert [path.name for path in policy.files] == ["policy.toml", "a.toml", "own.py", "old.sh"]
    assert edits(decide(load(rule("top", 'set.l.gpu = "{data.most}"') + ALL, a=a.split("[[")[0]))) == {
        "l.gpu": "4"
    }


def test_a_python_rule_that_does_not_start_is_blamed_on_its_own_file(load):
    policy = load(ALL, a=rule("py", 'use = "own.py:missing"'), **{"policy.d/own.py": ""})
    with pytest.raises(PolicyError, match=r"policy\.d/a\.toml:1: .* no function missing"):
        decide(policy)


@pytest.mark.parametrize(
    "text",
    [
        rule("same"),
        "[data]\nsame = 1",
        '[resources]\nsame = "int"',
        '\n[lookup.same]\nfile = "x.json"',
        '[[rule]]\nlet.same = "1"',
    ],
)
def test_a_name_defined_twice_shows_both_files(mistakes, text):
    (mistake,) = mistakes(ALL, a=text, b=text)
    assert mistake.startswith("policy.d/b.toml:2: ") and "policy.d/a.toml:" in mistake


@pytest.mark.parametrize("setting", ['mode = "audit"', "[daemon]\nworkers = 2", "[history]", "[cluster]"])
def test_an_included_file_holds_no_settings(mistakes, setting):
    (mistake,) = mistakes(ALL, a=f"version = 1\n{setting}")
    assert mistake.startswith("policy.d/a.toml:2: an included file holds no settings")


def test_the_mistakes_of_all_files_come_together(mistakes):
    found = mistakes(ALL + rule("top", 'when = "slot"\nnote = "x"'), a=rule("a", "rejct = 1"), b="[daata]")
    assert sorted(one.split(" ")[0] for one in found) == [
        "policy.d/a.toml:3:",
        "policy.d/b.toml:1:",
        "policy.toml:5:",
    ]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("", "give a file"),
        ("policy.d/**/*.toml", "cannot have **"),
        ("policy.d/[ab.toml", "never closed"),
        ("policy.d/{a,b}.toml", "no shell"),
        ("~/a.toml", "no shell"),
        ("policy.d", "is a directory: add /*.toml"),
        ("*.toml", "cannot include itself: policy.toml includes policy.toml"),
        ("/dev/zero", "not a regular file"),
    ],
)
def test_a_bad_pattern_is_a_mistake_with_its_line(mistakes, pattern, text):
    (mistake,) = mistakes(f'\n[[rule]]\ninclude = "{pattern}"', a="")
    assert mistake.startswith("policy.toml:3: ") and text in mistake


def test_a_cycle_a_repeat_and_another_key_are_mistakes(mistakes):
    (cycle,) = mistakes(ALL, a='[[rule]]\ninclude = "../policy.toml"')
    assert (
        cycle.startswith("policy.d/a.toml:2: ") and "policy.toml includes policy.d/a.toml includes" in cycle
    )
    assert mistakes(ALL + ALL, a="") == [
        "policy.toml:4: policy.d/a.toml is already included at policy.toml:2."
    ]
    assert "unknown key reject" in mistakes(ALL + 'reject = "x"')[0]


def test_an_unreadable_file_is_the_only_mistake_shown(mistakes, load):
    text = ALL + rule("top", 'note = "{data.x}"')
    (broken,) = mistakes(text, a="[data]\nx = 1G")
    assert broken.startswith("policy.d/a.toml:2: not valid TOML")
    os.remove("policy.d/a.toml")
    os.symlink("gone", "policy.d/a.toml")
    assert mistakes(text) == ["policy.toml:2: cannot read policy.d/a.toml: No such file or directory."]


def test_an_unreadable_directory_is_not_taken_for_an_empty_one(mistakes):
    os.symlink("policy.d", "policy.d")  # even root cannot read this
    assert mistakes(ALL) == ["policy.toml:2: cannot read policy.d: Too many levels of symbolic links."]


def test_no_match_is_a_warning(load):
    assert [(one.line, one.message) for one in load(ALL).warnings] == [
        (2, "no file matches policy.d/*.toml.")
    ]


def test_an_empty_file_is_a_warning_but_one_of_comments_is_not(load):
    (warning,) = load(ALL, a="\n", b="# Nothing yet.").warnings
    assert warning.message.startswith("policy.d/a.toml is empty")


def test_the_revision_covers_every_file_and_a_stored_one_ignores_the_disk(load):
    first = load(ALL, a=rule("a"), b=rule("b"))
    revisions = [first.revision, load(ALL, a=rule("a2")).revision, load(ALL, c="").revision]
    os.rename("policy.d/b.toml", "policy.d/0.toml")
    assert len({*revisions, load(ALL).revision}) == 4
    again = load_policy(next(iter(first.files)), BUILTINS, first.files)
    assert ([one.name for one in again.rules], again.revision) == (["a", "b"], first.revision)
