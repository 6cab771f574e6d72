"""The checks of `jsvd doctor`, which follow a job's path from qmaster to the policy."""
