"""Reads and holds the cluster's configuration and state."""
