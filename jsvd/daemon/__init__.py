"""The socket server, its refreshers, its metrics, and its side of systemd."""
