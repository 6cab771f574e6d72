"""Messages to a job, and a job's changes to the smallest safe reply. No I/O."""
