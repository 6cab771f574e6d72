import os

import pytest

from jsvd.cli import options
from jsvd.cli.errors import CommandError


@pytest.mark.system
def test_a_missing_default_policy_and_an_unreadable_one_get_different_messages(scratch, monkeypatch):
    monkeypatch.setattr(options, "DEFAULT_POLICY", path := scratch / "policy.toml")
    with pytest.raises(CommandError, match="write one with `jsvd init`"):
        options.read_policy(path)
    scratch.chmod(0o700)
    os.seteuid(65534)
    try:
        with pytest.raises(CommandError, match="cannot read the file: Permission denied"):
            options.read_policy(path)
    finally:
        os.seteuid(0)
