"""What `jsvd` and `jsvd.testing` return or raise can be imported from them, and nothing else is exported."""

import re
import subprocess
import sys

import pytest

import jsvd
import jsvd.testing
from jsvd.policy.facts import Facts
from jsvd.testing import Site
from tests.rig.common import ROOT

EXPORTED = {name: getattr(module, name) for module in (jsvd, jsvd.testing) for name in module.__all__}


def raised(call, *args):
    with pytest.raises(jsvd.JsvdError) as caught:
        call(*args)
    return caught.value


def test_the_exports_are_exactly_what_the_api_returns_and_raises(tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text("")
    site = Site(policy, ROOT / "examples/cluster.json")
    outcome = site.submit("qsub -l h_rt=60,h_vmem=1G job.sh")
    job, rule = outcome.job, jsvd.Rule(Facts(0, cluster=site._cluster), {}, {"never_loaded": 1})
    values = [site, outcome, jsvd.testing.Lookup(), job, *job.l.values(), rule, rule.data, rule.let]
    values.append(rule.past)

    cluster, usage = rule.cluster, rule.cluster.usage
    values += [cluster, cluster.global_host, usage, *usage.queues.values(), *usage.quotas]
    for table in ("complexes", "hosts", "host_groups", "queues", "usersets", "projects", "pes", "quotas"):
        values += getattr(cluster, table).values()
    values += [limit for quota in cluster.quotas.values() for limit in quota.rules]

    job.params["l_hard"] = "h_rt=-5"
    bad_policy = raised(Site, tmp_path / "missing.toml")
    values += [bad_policy, *bad_policy.mistakes, raised(Site, policy, tmp_path / "missing.json")]
    values += [raised(site.submit, "qsub -nonsense"), raised(setattr, job, "user", "root")]
    values += [raised(job.l.get, "h_rt"), raised(getattr, rule.lookup, "never_loaded")]

    assert {*map(type, values), jsvd.JsvdError, jsvd.testing.assert_table} == set(EXPORTED.values())


@pytest.mark.parametrize("module", [jsvd, jsvd.testing])
def test_the_manual_lists_every_export(module):
    rows = re.findall(rf"(?m)^\| `{module.__name__}` \| (.*?) \|", (ROOT / "docs/testing.md").read_text())
    assert sorted(re.findall(r"\w+", " ".join(rows))) == sorted(module.__all__)


def test_other_names_of_the_cluster_package_are_not_exported():
    assert not hasattr(jsvd, "load_snapshot")


def test_importing_jsvd_does_not_import_the_cluster_types():
    code = "import sys, jsvd; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jsvd.job" in modules and not {"jsvd.cluster", "pydantic"} & set(modules)
