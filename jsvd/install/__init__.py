"""What `jsvd init` does: it writes a starter policy, the systemd units and the shim's settings."""
