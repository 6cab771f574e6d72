"""Child processes, threads, pipes and timers. Nothing here knows about jobs."""
