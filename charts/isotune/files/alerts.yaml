# A Prometheus rules file. docs/tasks/operate-a-cluster.md says what to do about each alert.
groups:
  - name: isotune
    rules:
      - alert: IsotuneRunStalled
        expr: |
          max by (namespace, run) (isotune_run_phase{phase="Running"}) == 1
          and
          time() - max by (namespace, run) (isotune_run_last_progress_timestamp_seconds)
            > max by (namespace, run) (isotune_run_progress_allowance_seconds)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A TuningRun is running but makes no trials.
          description: >-
            {{ $labels.namespace }}/{{ $labels.run }} has reported no trial for longer than its
            time-outs allow. Read its conditions and its runners' logs.

      - alert: IsotuneRunWaiting
        expr: max by (namespace, run) (isotune_run_phase{phase="Pending"}) == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A TuningRun has waited for two hours.
          description: >-
            {{ $labels.namespace }}/{{ $labels.run }} has no runner. Its condition Scheduled says why.

      # Not by run: a device that spoils one short run after another is the same trouble.
      - alert: IsotuneDeviceDisturbed
        expr: |
          (
            sum by (node, device) (increase(isotune_device_disturbed_timings_total[15m])) > 2
            and
            sum by (node, device) (increase(isotune_device_disturbed_timings_total[15m]))
              > 0.2 * sum by (node, device) (increase(isotune_device_timings_total[15m]))
          )
          or
          30 * sum_over_time(max by (node, device) (isotune_device_waiting_for_quiet)[15m:30s])
            > 0.2 * 15 * 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Something else keeps using a device that isotune times on.
          description: >-
            On {{ $labels.device }} of {{ $labels.node }}, over a fifth of the timings were
            disturbed, or over a fifth of the time went to waiting for quiet. The run's condition
            Isolated says what was seen.

      - alert: IsotuneLedgerFailing
        expr: isotune_ledger_up == 0 or increase(isotune_ledger_errors_total[3m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The ledger can't store trials.
          description: >-
            The database has been down, or has kept failing, for five minutes. The operator's log
            has its error.

      - alert: IsotuneLedgerNearlyFull
        expr: isotune_ledger_free_bytes / isotune_ledger_capacity_bytes < 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The ledger's volume is nearly full.
          description: >-
            {{ $value | humanizePercentage }} of it is left. Enlarge its claim, or delete old runs
            and lower the chart's value retention.

      # Without the operator's metrics, none of the others can fire.
      - alert: IsotuneOperatorAbsent
        expr: absent(isotune_ledger_up)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no metrics from isotune's operator.
          description: The operator is down, or Prometheus doesn't scrape it.
