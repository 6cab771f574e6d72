import tracemalloc

import pytest

from jsvd.policy.errors import PolicyError
from jsvd.policy.load import load_policy
from jsvd.rules import BUILTINS
from tests.rig.common import ROOT
from tests.rig.daemon import write_files
from tests.rig.policy import mistakes_of, policy_of

SAMPLE = (ROOT / "bench/twenty_rules.toml").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    {
        "wen = 'true'\naccept = true": "unknown key wen. Did you mean when?",
        "when = 'slot > 1'\naccept = true": "unknown field slot. Did you mean slots?",
        "when = 'h_rt > 1'\naccept = true": "Did you mean l.h_rt?",
        "when = 'l.h_vmen > 1'\naccept = true": "unknown resource h_vmen. Did you mean h_vmem?",
        "when = 'mn(1, 2)'\naccept = true": "unknown function mn. Did you mean min?",
        "when = 'l.h_vmem > l.h_rt'\naccept = true": "a size is compared with a duration",
        "when = \"l.h_vmem > '4GB'\"\naccept = true": "'4GB' is not a size",
        "when = 'l.h_vmem > 4G'\naccept = true": "in quotes",
        "when = 'slots = 4'\naccept = true": "compare with ==",
        "when = 'slots > 1 && hold'\naccept = true": "as words",
        "when = \"queues == 'a.q'\"\naccept = true": "Use in.",
        "when = 'user == alice'\naccept = true": "quote it",
        "when = \"during('Mon-Fry')\"\naccept = true": "'Fry' is not a day",
        "when = 'user.__class__'\naccept = true": "begins with _",
        "when = '(lambda: 1)'\naccept = true": "this Python syntax is not allowed in an expression",
        "when = 'lookup.x'\naccept = true": "there is no [lookup.x]",
        "when = 'data.x'\naccept = true": "data has no x",
        "when = 'let.x'\naccept = true": "let.x is not defined above",
        "note = '{item}'": "only in a rule with each",
        "note = 'a {slots'": "never closed",
        "note = '{slots:G}'": "is not a format for a number",
        "set.user = 'x'": "user is read-only",
        "set.q_hard = 'a.q'": "Did you mean queues?",
        "set.q = 'a.q'": "Did you mean queues?",
        "set.R = true": "Did you mean reserve?",
        "default.wd = '/tmp'": "Did you mean cwd?",
        "unset = 'l_hard.h_rt'": "Did you mean l?",
        "set.h_rt = 5": "Did you mean l.h_rt?",
        "set.l.h_rt = '2G'": "h_rt takes a time",
        "set.l.h_rt = '{l.h_vmem}'": "takes a duration, not a size",
        "set.priority = 5000": "-1023 to 1024",
        "set.env.A = ''": "unset it instead",
        "set.binding = 'explicit:0,0'": "can crash qmaster",
        "unset = 'name'": "cannot be removed",
        "reject = true": "expected text in quotes",
        "mode = 'audi'\naccept = true": "Did you mean audit?",
        "when = 'true'": "this rule does nothing",
        "use = 'bnd'": "Did you mean bind?",
        "use = 'bind'\nwith.cores = 1": "unknown key cores",
        "use = 'bind'\naccept = true": "make it two rules",
        "name = 'a'\naccept = true\n[[rule]]\nname = 'a'\naccept = true": "another rule has this name",
        "set.l.h_rt = 1:00:00": "go in quotes",
        "reject = “No”": "curly quotes",
    }.items(),
)
def test_a_mistake_is_found_at_load(body, message):
    (mistake,) = mistakes_of(f"[[rule]]\n{body}\n")
    assert message in mistake.message and mistake.line


def test_all_mistakes_come_together_each_with_its_line_and_a_caret():
    policy = "[deamon]\n[[rule]]\nname = 'big'\nwhen = 'slots > 4 and l.gpus > 1'\nreject = '{slot}'\n"
    first, second, third = mistakes_of(policy)
    assert "Did you mean daemon?" in first.message and third.line == 5
    head, text, caret = str(second).splitlines()
    assert 'policy.toml:4: rule "big", when: unknown resource gpus.' in head
    assert text[caret.index("^") : len(caret)] == "gpus"


def test_a_later_version_of_the_language_is_refused():
    assert "upgrade it" in mistakes_of("version = 2")[0].message


@pytest.mark.parametrize("saved", [SAMPLE.replace("\n", "\r\n"), "\ufeff" + SAMPLE], ids=["crlf", "bom"])
def test_a_file_as_windows_saves_it_is_the_same_policy(saved):
    assert policy_of(saved).revision == policy_of(SAMPLE).revision


@pytest.mark.parametrize(
    ("content", "message"),
    [(SAMPLE.encode("utf-16"), "save it as UTF-8"), (b"#" * (9 << 20), "limit of 8 MiB"), (None, "No such")],
    ids=range(3),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, message):
    if content:
        (tmp_path / "p.toml").write_bytes(content)
    with pytest.raises(PolicyError, match=message):
        load_policy(tmp_path / "p.toml", BUILTINS)


def test_names_in_one_string_are_split_at_commas():
    settings = policy_of('[daemon]\ntrusted_users = "sge, sgeadmin"\nvisible_env = ["A,B*", "C"]').daemon
    assert (settings.trusted_users, settings.visible_env) == (["sge", "sgeadmin"], ["A", "B*", "C"])


@pytest.mark.parametrize("parts", [500, 20_000])
@pytest.mark.parametrize("form", ["{} = 1", "  [{}]", "[[{}]]", "x = {{ y = '#', {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", ' "=\\"" ', "'.'"])
def test_a_key_of_very_many_parts_is_refused_in_little_memory(parts, form, part):
    text = '[data]\nt = """ " \' """  # it\'s\n' + form.format(".".join([part] * parts))
    policy_of("")  # so that imports are not counted
    tracemalloc.start()
    (mistake,) = mistakes_of(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "limit of 100 parts" in mistake.message and mistake.line == 3 and peak < 20 << 20


@pytest.mark.parametrize("depth", [150, 400, 20_000])
def test_deep_nesting_is_refused(depth):
    for text in ("[" * depth + "]" * depth, "{a.b = " * depth + "1" + "}" * depth):
        assert "nested deeper than the limit" in mistakes_of(f"data.x = {text}")[0].message


def test_dots_in_texts_and_comments_are_no_key():
    dots = "a." * 500 + "a"
    data = policy_of(f"[data] # {dots}\na = '{dots}'\nb = '''\n{dots}'''\nc = \"\"\"\n{dots}\"\"\"").data
    assert set(data.values()) == {dots}


@pytest.mark.parametrize(
    "command", ["sh old.sh log", "env A=1 /bin/sh -e old.sh log", "sh -c '. ./old.sh log'"]
)
def test_the_revision_covers_a_script_that_is_an_argument_but_not_its_log(tmp_path, command):
    def revision(script, log):
        (tmp_path / "old.sh").write_text(script)
        (tmp_path / "log").write_text(log)
        return load_policy(tmp_path / "p.toml", BUILTINS).revision

    write_files(tmp_path, {"p.toml": f'[[rule]]\nuse = "jsv"\nwith.command = "{command}"'})
    assert revision("one", "a") == revision("one", "b") != revision("two", "b")
