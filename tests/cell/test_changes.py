"""`jsvd snapshot --change` against the real qconf."""

import json
import re

import pytest
from click.testing import CliRunner

from jsvd.cli import main
from jsvd.cluster.cell import ProgramFailed
from jsvd.cluster.changes import changed_snapshot
from jsvd.cluster.changes.qconf_file import QconfFileError
from jsvd.cluster.read import read_snapshot
from jsvd.fit.request import Request
from jsvd.fit.solver import Fit
from tests.rig.engine import ENGINE
from tests.rig.simulated import address, drain, simulated_cell

KINDS = {
    "queue": ("-sq gpu.q", "-Mq"),
    "host": ("-se fzg1", "-Me"),
    "pe": ("-sp mpi", "-Mp"),
    "group": ("-shgrp @gpu", "-Mhgrp"),
    "userset": ("-su staff", "-Mu"),
    "quotas": ("-srqs", "-Mrqs"),
    "complexes": ("-sc", "-Mc"),
}
"""How to show one object of each kind, and how to replace it."""

FORMS = "crlf;bom;no-last-break;comments;+bogus 1"
EDITS = {
    "queue": r"""reversed;-notify;+slots 3;slots;slots x;slots -1;slots 1.5;slots 4 # four;slots 99999999
        slots 4,[fzg1=2],[fzg1=3];slots [fzg1=2];slots 4,[fzg1=2;slots 4,[@no=2];slots 4,[fzn1=2]
        slots 4 [fzg1=2];slots 4, [fzg1=2];slots 4,[@gpu=2],[@cpu=3];hostlist @no;hostlist fzg1,fzg2
        hostlist no-host.invalid;hostlist NONE;h_rt 4h;h_rt 1:00;h_rt 100;h_rt infinity;h_vmem 4GB;h_vmem 1T
        pe_list no;pe_list smp,mpi_8;ckpt_list no;user_lists no;projects no;calendar no;xuser_lists staff
        qtype batch;qtype PARALLEL;rerun maybe;rerun 1;seq_no x;seq_no 1;priority 99;initial_state x
        shell_start_mode x;shell sh;notify x;processors x;subordinate_list no.q;subordinate_list gpu.q
        subordinate_list long.q=2;complex_values no=1;complex_values gpu=x;complex_values g=1
        complex_values gpu;complex_values gpu=1,gpu=2;complex_values gpu=1 fpga=1;complex_values gpu=-1
        complex_values gpu=infinity;complex_values highmem=maybe;complex_values NONE,[fzg1=g=1,fpga=2]""",
    "host": """-user_lists;+load_values NONE;complex_values gpu=1.5,slots=2;complex_values scratch=1T,slots=2
        complex_values no=1;load_scaling no=1;load_scaling cpu=x;load_scaling cpu=2;report_variables no
        user_lists no;xprojects ml;hostname no-host.invalid""",
    "pe": """-accounting_summary;-qsort_args;-daemon_forks_slaves;slots -1;slots 99999999;allocation_rule x
        allocation_rule 0;allocation_rule 2;allocation_rule $FILL_UP;control_slaves x;control_slaves 0
        urgency_slots x;urgency_slots 3;user_lists no;start_proc_args x;start_proc_args /bin/true""",
    "group": """-hostlist;hostlist @gpu;hostlist @no;hostlist no-host.invalid;hostlist @big,fzn1
        hostlist @big fzn1;group_name gpu""",
    "userset": "-fshare;-entries;type FOO;type acl;type ACL DEPT;fshare 5;entries a b;entries NONE",
    "quotas": """-enabled;-description;enabled x;enabled 0;description two words;name a/b;name maintenance
        limit to no=1;limit to slots=x;limit to slots;limit to slots=-1;limit to g=1;limit to slots=1,slots=2
        limit to slots=1 gpu=1;limit to slots=1, gpu=1;limit users * slots=1;limit users {* to slots=1
        limit users a, b to slots=1;limit hosts * users * to slots=1;limit users a users b to slots=1
        limit user a to slots=1;limit users @no hosts @no queues no to slots=1;limit to slots=$num_proc
        limit hosts {*} to slots=$no;limit hosts {*} to slots=$num_proc;limit to slots=INFINITY
        limit to h_rt=INFINITY;limit to h_vmem=1T""",
    "complexes": """-gpu;-fpga;-lic_slot;-slots;-mem_free;-m_core
        +n g INT <= YES YES 0 0;+n n INT <= YES YES 0
        +n n FOO <= YES YES 0 0;+n n int <= yes yes 0 0;+n n INT <= f j 0 0;+n n INT == YES YES 0 0
        +n n INT EXCL YES YES 0 0;+n n BOOL EXCL YES NO 0 0;+n n BOOL <= YES NO 0 0;+n n BOOL == YES YES 0 0
        +n n STRING <= YES NO NONE 0;+n n STRING == YES YES NONE 0;+n n STRING == YES NO x 0
        +n n INT <= YES HOST 0 0;+n n RSMAP <= YES YES 0 0;+n n INT <= YES NO 1 0;+n n INT <= YES NO NONE 0
        +n n INT <= NO YES 0 0;+n n INT <= NO YES 1 0;+n n INT <= FORCED YES 1 0;+n n INT <= YES YES 0 x
        h_rt h_rt INT <= YES NO 0 0""",
}
"""`-KEY` deletes a line, `+LINE` adds one, and any other line replaces the first with its key."""

ANN = Request("fzann", "fzphys", immediate=False, may_have_par=False)
GPU = ANN._replace(project="ml", queues=("gpu.q",))
PREDICTIONS = {
    "queue": ("h_rt 1:00:00", GPU._replace(resources=(("h_rt", "2:00:00"),))),
    "host": ("complex_values gpu=2,h_vmem=96G,num_proc=4", GPU._replace(resources=(("gpu", "3"),))),
    "pe": ("slots 3", ANN._replace(pe="mpi", slots=4)),
    "group": ("hostlist fzg2 fzx1", GPU._replace(resources=(("gpu", "3"),))),
    "userset": ("entries fzann", ANN._replace(user="fzbob", group="fzchem", resources=(("hm", "true"),))),
    "quotas": ("limit queues gpu.q to gpu=1", GPU._replace(resources=(("gpu", "2"),))),
    "complexes": ("h_vmem h_vmem MEMORY <= YES YES 900G 0", ANN),
}
"""An edit, and a job that it strands."""


@pytest.fixture(scope="module")
def cell():
    with simulated_cell() as cell:
        yield cell


def shown(cell, kind):
    text = cell.must("qconf", *KINDS[kind][0].split())
    return re.sub(r"(?m)^(load_values|processors +\d).*\n", "", text)


def edited(text, edit):
    """The text, and the number of the line that was changed if there is just one."""
    whole = {
        "crlf": text.replace("\n", "\r\n"),
        "bom": f"\ufeff{text}",
        "no-last-break": text.rstrip("\n"),
        "comments": f"# planned\n\n{text}\n\n",
        "reversed": "".join(reversed(text.splitlines(keepends=True))),
    }
    if edit in whole:
        return whole[edit], None
    if edit[0] == "-":
        return re.sub(rf"(?m)^ *{edit[1:]} .*\n", "", text), None
    if edit[0] == "+":
        return f"{text}{edit[1:]}\n", text.count("\n") + 1
    line = re.search(rf"(?m)^ *{edit.split()[0]} .*", text)
    number = None if edit == "name maintenance" else text.count("\n", 0, line.start()) + 1
    return text[: line.start()] + edit + text[line.end() :], number


def meaning(snapshot):
    """All that a job is judged by, host by host."""
    names = snapshot.host_table.names_in
    hosts = {name: snapshot.hosts[name] for name in snapshot.hosts} | {"global": snapshot.global_host}
    for host in hosts.values():  # Open Cluster Scheduler writes this on a host that does not limit its slots
        if host.resources.get("slots") == 2**31 - 1:
            del host.resources["slots"]

    def on(kinds):
        return sorted(name for kind in kinds for name in names(snapshot.kinds[kind].mask))

    return {
        "hosts": hosts,
        "groups": {name: group.hosts for name, group in snapshot.host_groups.items()},
        "instances": {
            (queue.name, host): (same.slots, same.qtype, same.pes, same.built_in, same.resources, same.access)
            for queue in snapshot.queues.values()
            for same in queue.instances
            for host in on(same.kinds)
        },
        "order": list(snapshot.queues),
        "quotas": {
            name: [
                (q.enabled, r.name, r.users, r.projects, r.pes, r.queues, r.limits, on(r.kinds))
                for r in q.rules
            ]
            for name, q in snapshot.quotas.items()
        },
        "others": (snapshot.pes, snapshot.usersets, snapshot.complexes),
    }


class Remembering:
    """A cell's answers, each asked for once. Starting qconf is most of these tests' time."""

    def __init__(self, cell, answers=()):
        self._cell, self._answers, self.directory = cell, dict(answers), cell.directory

    def run(self, *argv):
        if argv not in self._answers:
            try:
                self._answers[argv] = self._cell.run(*argv)
            except ProgramFailed as failure:  # an empty list is one
                self._answers[argv] = failure
        if isinstance(answer := self._answers[argv], ProgramFailed):
            raise answer
        return answer

    def after_change_to(self, kind):
        """The cell as it is now. The answers about other objects are kept if one qconf confirms them all."""
        skipped = ("-help", KINDS[kind][0].split()[0])
        others = {
            argv: answer
            for argv, answer in self._answers.items()
            if argv[0] == "qconf" and argv[1] not in skipped and isinstance(answer, str)
        }
        now = self._cell.run("qconf", *(word for argv in others for word in argv[1:]))
        return Remembering(self._cell, others if now == "".join(others.values()) else ())


LENIENT = pytest.mark.not_on("ocs-9.2", reason="its qconf takes some faulty files of this kind")


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[LENIENT] * (kind in ("quotas", "complexes"))) for kind in KINDS]
)
def test_a_file_is_refused_if_qconf_refuses_it_and_else_has_the_same_effect(cell, kind, tmp_path):
    original, path, before = shown(cell, kind), tmp_path / "planned", Remembering(address(cell))
    wrong, verdicts = [], set()
    for edit in re.split(r";|\n *", f"{FORMS};{EDITS[kind]}"):
        text, line = edited(original, edit)
        path.write_bytes(text.encode())
        try:
            predicted, message = meaning(changed_snapshot(before, [path])[0]), ""
        except QconfFileError as error:
            predicted, message = None, str(error)
            assert re.match(rf"{path}:{line or '[0-9]+'}: ", message), (edit, message)
        done = cell.run("qconf", KINDS[kind][1], path)
        verdicts.add(accepted := done.returncode == 0)
        if accepted != (predicted is not None):
            wrong.append((edit, message or done.stderr))
        elif accepted:
            real = meaning(read_snapshot(before.after_change_to(kind), usage=False))
            if real != predicted:
                wrong.append((edit, [key for key in real if real[key] != predicted[key]]))
        if shown_now(cell, kind) != original:
            cell.load(KINDS[kind][1], original)
    assert not wrong and verdicts == {True, False}


def shown_now(cell, kind):
    """qconf can delete every quota set before it refuses a file, and -srqs then fails."""
    return cell.run("qconf", "-srqs").stdout if kind == "quotas" else shown(cell, kind)


def submit(cell, name, job):
    options = {"-P": job.project, "-q": ",".join(job.queues), "-l": ",".join(map("=".join, job.resources))}
    args = [word for option in options.items() if option[1] for word in option]
    args += ["-pe", job.pe, str(job.slots)] if job.pe else []
    cell.submit("-N", name, *args, "-b", "y", "sleep", "3600", user=job.user)


@pytest.mark.parametrize("kind", KINDS)
def test_the_job_that_a_change_would_strand_is_stranded_by_qconf(cell, kind, tmp_path):
    edit, job = PREDICTIONS[kind]
    original, path = shown(cell, kind), tmp_path / "planned"
    path.write_text(edited(original, edit)[0])
    before = Remembering(address(cell))
    predicted, _ = changed_snapshot(before, [path])
    assert shown(cell, kind) == original
    assert Fit(read_snapshot(before), job).certain() and not Fit(predicted, job).possible()

    cell.must("qconf", KINDS[kind][1], path)
    assert meaning(read_snapshot(before.after_change_to(kind), usage=False)) == meaning(predicted)
    submit(cell, "stranded", job)
    assert drain(cell) == set()
    cell.load(KINDS[kind][1], original)
    assert drain(cell) == {"stranded"}


def test_new_objects_are_added_in_order_and_check_judges_by_them(cell, tmp_path):
    def jsvd(*args):
        return CliRunner().invoke(main, list(map(str, args)), env=cell.env, catch_exceptions=False)

    files = {
        "-Au": "name crew\ntype ACL\nfshare 0\noticket 0\nentries root,\\\n   fzeve\n",
        "-Ae": edited(shown(cell, "host"), "hostname fzx2")[0],
        "-Ahgrp": "group_name @new\nhostlist fzx2 fzx3\n",
        "-Ap": edited(shown(cell, "pe"), "pe_name wide")[0],
        "-Aq": cell.must("qconf", "-sq", "short.q"),
        "-Arqs": "{\nname new\nenabled TRUE\nlimit pes wide to slots=6\n}\n",
    }
    for edit in ("qname new.q", "hostlist @new", "pe_list wide", "user_lists crew", "slots 4"):
        files["-Aq"] = edited(files["-Aq"], edit)[0]
    paths = [tmp_path / flag[2:] for flag in files]
    for path, text in zip(paths, files.values(), strict=True):
        path.write_text(text)
    saved, policy = tmp_path / "planned.json", tmp_path / "policy.toml"
    policy.write_text(
        f'version = 1\n[daemon]\nengine = "{ENGINE.name}"\n[[rule]]\nname = "fit"\nuse = "can-run"\n'
    )

    early = jsvd("snapshot", saved, "--change", *reversed(paths))
    assert early.exit_code == 2 and f"{paths[4]}:2: hostlist: there is no host group @new" in early.stderr
    forgotten = jsvd("snapshot", "--change", *paths)
    assert forgotten.exit_code == 2 and paths[0].read_text() == files["-Au"] and not saved.exists()

    done = jsvd("snapshot", "--json", saved, "--change", *paths)
    assert f"{paths[4]}: adds the host fzx3, with no settings." in json.loads(done.stdout)["changes"]
    checked = jsvd("check", "-c", policy, "--cluster", saved, "--", "-pe", "wide", "7", "-b", "y", "true")
    assert checked.exit_code == 1 and "new/1" in checked.stdout
    predicted, _ = changed_snapshot(address(cell), paths)
    for flag, path in zip(files, paths, strict=True):
        cell.must("qconf", flag, path)
    assert meaning(read_snapshot(address(cell))) == meaning(predicted)
