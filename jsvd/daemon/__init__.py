"""The socket server, its refreshers, its metrics, and its side of systemd.

Start with `service`, which follows a job through the daemon. `main` starts and stops everything.
"""
