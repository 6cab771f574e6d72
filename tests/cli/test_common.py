import os

import pytest

from jsvd.cli import common


def test_a_default_policy_that_is_absent_is_told_from_one_in_a_closed_folder(scratch, monkeypatch):
    monkeypatch.setattr(common, "DEFAULT_POLICY", path := scratch / "policy.toml")
    with pytest.raises(common.Failure, match="write one with `jsvd init`"):
        common.read_policy(path)
    scratch.chmod(0o700)
    os.seteuid(65534)
    try:
        with pytest.raises(common.Failure, match="cannot read the file: Permission denied"):
            common.read_policy(path)
    finally:
        os.seteuid(0)
