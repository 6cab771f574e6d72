groups:
  - name: jsvd
    rules:
      - alert: JsvdDown
        expr: up{job="jsvd"} == 0 or absent(up{job="jsvd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: jsvd does not answer, so jobs are deferred or go unchecked. Run `jsvd doctor`.

      - alert: JsvdRestarting
        expr: changes(process_start_time_seconds{job="jsvd"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: jsvd keeps restarting. See `journalctl -u jsvd`.

      - alert: JsvdReloadFailed
        expr: jsvd_policy_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file does not load, so jsvd runs the last one in force. Run `jsvd reload` to see why.

      - alert: JsvdLeftRolledBack
        expr: jsvd_policy_rolled_back == 1
        for: 24h
        labels: {severity: warning}
        annotations:
          summary: A rollback has lasted a day, and any reload would end it. Fix the policy file and reload.

      - alert: JsvdRuleErrors
        expr: sum by (instance, rule) (increase(jsvd_rule_outcomes_total{outcome="error", mode="enforce"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} fails on jobs. See `journalctl -u jsvd`.

      - alert: JsvdSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(jsvd_verify_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of jobs take more than 0.25 s. Look at Python rules, old JSVs and the user directory.

      # A lookup without max_age stays usable at any age, so also alert when a lookup keeps failing.
      - alert: JsvdLookupStale
        expr: >-
          jsvd_lookup_usable == 0
          or (jsvd_lookup_age_seconds > 900 and increase(jsvd_lookup_failures_total[5m]) > 0)
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: Lookup {{ $labels.lookup }} is stale. `jsvd status` says why.

      - alert: JsvdSnapshotStale
        expr: jsvd_cluster_snapshot_usable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: jsvd cannot read the cluster, so can-run judges nothing. `jsvd status` says why.

      - alert: JsvdUsageStale
        expr: jsvd_usage_usable == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: jsvd cannot read the accounting, so no rule has a past to read. `jsvd status` says why.

      - alert: JsvdRejectionSurge
        expr: >-
          sum by (instance, side) (increase(jsvd_submissions_total{verdict="reject"}[10m])) > 50
          and sum by (instance, side) (rate(jsvd_submissions_total{verdict="reject"}[10m]))
            > 0.5 * sum by (instance, side) (rate(jsvd_submissions_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over half of all jobs are rejected. `jsvd log` shows whose, and by which rule.

      - alert: JsvdLeftDraining
        expr: jsvd_draining == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: Submissions have been deferred for 4 hours. `jsvd drain off` ends the drain.

      - alert: JsvdHistoryFailing
        expr: increase(jsvd_history_errors_total[10m]) > 0 or increase(jsvd_history_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Decisions are missing from the history; jobs are not affected. Run `jsvd status`.

      - alert: JsvdQueuedFindings
        expr: jsvd_queued_findings > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: 'Waiting jobs have the finding {{ $labels.finding }}. `jsvd scan` lists them.'

      - alert: JsvdHoldsNeedAttention
        expr: jsvd_queued_holds{state=~"withheld|left"} > 0
        labels: {severity: warning}
        annotations:
          summary: Too many jobs violate the policy to hold them, or a job awaits release. Run `jsvd status`.

      - alert: JsvdScanFailing
        expr: jsvd_scan_last_successful == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: jsvd cannot scan the queued jobs, or cannot hold them. `jsvd status` says why.
