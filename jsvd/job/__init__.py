"""The typed job and its values. No I/O."""
