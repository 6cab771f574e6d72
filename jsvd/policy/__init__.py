"""The policy file: loading it, its expressions, and evaluating a job against it."""
