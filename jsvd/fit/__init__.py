"""Decides whether a job fits the cluster, why not, and what would."""
