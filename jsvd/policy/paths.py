"""Where the policy is, unless -c or $JSVD_POLICY names another file."""

from pathlib import Path

DEFAULT_POLICY = Path("/etc/jsvd/policy.toml")
