"""Stores decisions in SQLite, and finds them again for `why`, `log`, `stats` and `replay`.

Theory of operation

An *entry* (`record.StoredDecision`) is one decision of one JSV: the job as it was sent, and what each rule
did. A *record* is the list of entries for one job: one, or two if the job passed a client JSV and then the
server JSV. A *row* of the table `jobs` is a record, plus columns copied from it for searching. The *writer*
is the daemon's child process, and the only process that opens the database.

No job may wait for the disk, so a decision is stored in stages:

  1. After the reply is sent, the daemon packs the entry and adds it to a `backlog.Backlog`. It sends the
     backlog through a pipe five times a second (`jsvd.daemon.history`).
  2. The writer keeps the entries in a backlog of its own until they are committed (`writer`).
  3. It removes the values of environment variables, so that they never reach the disk (`redaction`).
  4. If it has seen the same job recently, it replaces the earlier row (`pairing`).
  5. It inserts a batch in one transaction, and deletes rows beyond the age and size limits (`store`).

Both backlogs are bounded. When one is full, entries are dropped and counted, and jobs are not affected. After
an error that may pass, such as a lock or a full disk, the batch is tried again. A damaged file is renamed,
and a new one is started. A file with a newer format is never touched (`database`). The writer exits only when
its input closes, so it stores what it has received even if the daemon is killed.

A command sends its query to the daemon, which knows the caller's uid, and the daemon passes it through the
same pipe. The writer first waits for the entries that came before the query, so a job can be found as soon as
it is answered. An untrusted caller sees only their own jobs (`queries`).

Any local user can send jobs, so each stage limits what untrusted peers may use: backlog space, the writer's
CPU time, and their share of a full database. Their entries carry `untrusted_uid`, which is None for a trusted
peer. In the database, whose names are a stored format, an untrusted peer is called a `guest`.
"""
