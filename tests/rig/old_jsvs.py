"""The example sites, each with the JSV that it had before, in Perl, shell or C."""

import shutil
import subprocess

from tests.rig.common import ROOT

SITES = ("university", "gpu-cluster", "licence-farm")
LANGUAGES = ("pl", "sh", "c")


def site_with_jsv(directory, site, language):
    """Copy the site into `directory`. Returns the paths of its JSV and of its policy."""
    shutil.copytree(ROOT / "examples" / site, directory, dirs_exist_ok=True)
    source, jsv = ROOT / "tests/data/old_jsvs" / f"{site}.{language}", directory / f"old-{language}"
    if language == "c":
        subprocess.run(["cc", "-O1", "-s", "-Wall", "-Werror", "-o", jsv, source, "-lm"], check=True)
    else:
        shutil.copy(source, jsv)
    return jsv, directory / "policy.toml"
