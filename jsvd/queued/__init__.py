"""Reads the jobs that wait in Grid Engine, judges them, and holds those that violate the policy.

Theory of operation

A JSV sees a job once. `qalter` can change it afterwards, and the cluster can change around it. A *scan* looks
at every waiting job again, and reports *findings*:

  1. `qstat` streams the jobs from qmaster, one at a time, so that memory does not grow with their size.
  2. `queued_job` turns each into the parameters that a server JSV would be sent for it.
  3. `violations` puts it through the policy, by the evaluation that the daemon uses, at the job's own
     submission time. `left_out` first takes out the rules that cannot be run again.
  4. `stranding` asks the fit solver whether the cluster can still run it.
  5. In the daemon, `holds` then sets and lifts system holds, and `state_table` keeps each job's `state`.

Doubt is never a finding. The main doubt is that a queued job carries the policy's own edits: a policy that
refuses `-q` and then chooses a queue would reject every job that it ever accepted. So a rejection must also
hold for the job with those edits undone (`submitted`), which takes its record in the history. For a job with
no record, `own_edits` works out whether the policy could have caused the rejection itself.
"""
