# For `promtool test rules`.
rule_files: [../../charts/isotune/files/alerts.yaml]
tests:
  - name: a run stalls only while it is running and past its allowance
    interval: 1m
    input_series:
      - {series: 'isotune_run_phase{namespace="n",run="stuck",phase="Running"}', values: 1+0x60}
      - {series: 'isotune_run_last_progress_timestamp_seconds{namespace="n",run="stuck"}', values: 0+0x40 2400+60x20}
      - {series: 'isotune_run_progress_allowance_seconds{namespace="n",run="stuck"}', values: 240+0x60}
      - {series: 'isotune_run_phase{namespace="n",run="lively",phase="Running"}', values: 1+0x60}
      - {series: 'isotune_run_last_progress_timestamp_seconds{namespace="n",run="lively"}', values: 0+60x60}
      - {series: 'isotune_run_progress_allowance_seconds{namespace="n",run="lively"}', values: 240+0x60}
      - {series: 'isotune_run_phase{namespace="n",run="long-trials",phase="Running"}', values: 1+0x60}
      - {series: 'isotune_run_last_progress_timestamp_seconds{namespace="n",run="long-trials"}', values: 0+0x60}
      - {series: 'isotune_run_progress_allowance_seconds{namespace="n",run="long-trials"}', values: 7200+0x60}
      - {series: 'isotune_run_phase{namespace="n",run="over",phase="Running"}', values: 0+0x60}
      - {series: 'isotune_run_phase{namespace="n",run="over",phase="Succeeded"}', values: 1+0x60}
      - {series: 'isotune_run_last_progress_timestamp_seconds{namespace="n",run="over"}', values: 0+0x60}
      - {series: 'isotune_run_progress_allowance_seconds{namespace="n",run="over"}', values: 240+0x60}
    alert_rule_test:
      - {eval_time: 18m, alertname: IsotuneRunStalled}
      - eval_time: 30m
        alertname: IsotuneRunStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", run: stuck}
            exp_annotations:
              summary: A TuningRun is running but makes no trials.
              description: >-
                n/stuck has reported no trial for longer than its time-outs allow. Read its
                conditions and its runners' logs.
      - {eval_time: 45m, alertname: IsotuneRunStalled}

  - name: a run that waits for long, but not one that soon starts
    interval: 1m
    input_series:
      - {series: 'isotune_run_phase{namespace="n",run="held",phase="Pending"}', values: 1+0x130}
      - {series: 'isotune_run_phase{namespace="n",run="soon",phase="Pending"}', values: 1+0x90 0+0x40}
    alert_rule_test:
      - {eval_time: 110m, alertname: IsotuneRunWaiting}
      - eval_time: 125m
        alertname: IsotuneRunWaiting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", run: held}
            exp_annotations:
              summary: A TuningRun has waited for two hours.
              description: n/held has no runner. Its condition Scheduled says why.

  - name: a device that spoils run after run, but not one that is disturbed seldom or once
    interval: 1m
    input_series:
      - {series: 'isotune_device_timings_total{run="a",node="n",device="shared"}', values: 0+10x9 stale}
      - {series: 'isotune_device_disturbed_timings_total{run="a",node="n",device="shared"}', values: 0+5x9 stale}
      - {series: 'isotune_device_timings_total{run="b",node="n",device="shared"}', values: _x10 0+10x30}
      - {series: 'isotune_device_disturbed_timings_total{run="b",node="n",device="shared"}', values: _x10 0+5x30}
      - {series: 'isotune_device_timings_total{run="a",node="n",device="seldom"}', values: 0+10x40}
      - {series: 'isotune_device_disturbed_timings_total{run="a",node="n",device="seldom"}', values: 0+1x40}
      - {series: 'isotune_device_timings_total{run="a",node="n",device="once"}', values: 0+1x2 50+1x38}
      - {series: 'isotune_device_disturbed_timings_total{run="a",node="n",device="once"}', values: 0+0x2 45+0x38}
    alert_rule_test:
      - {eval_time: 10m, alertname: IsotuneDeviceDisturbed}
      - eval_time: 17m
        alertname: IsotuneDeviceDisturbed
        exp_alerts: &shared
          - exp_labels: {severity: warning, node: "n", device: shared}
            exp_annotations:
              summary: Something else keeps using a device that isotune times on.
              description: >-
                On shared of n, over a fifth of the timings were disturbed, or over a fifth of the
                time went to waiting for quiet. The run's condition Isolated says what was seen.
      - {eval_time: 18m, alertname: IsotuneDeviceDisturbed, exp_alerts: *shared}
      - {eval_time: 35m, alertname: IsotuneDeviceDisturbed, exp_alerts: *shared}

  - name: a device that keeps its runner waiting, but not one that did so once
    interval: 1m
    input_series:
      - {series: 'isotune_device_waiting_for_quiet{run="a",node="n",device="shared"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0}
      - {series: 'isotune_device_waiting_for_quiet{run="b",node="n",device="once"}', values: 1 1 1 1 0 stale}
    alert_rule_test:
      - {eval_time: 16m, alertname: IsotuneDeviceDisturbed}
      - {eval_time: 25m, alertname: IsotuneDeviceDisturbed, exp_alerts: *shared}

  - name: a ledger that is down or keeps failing, but not one with a passing fault
    interval: 1m
    input_series:
      - {series: 'isotune_ledger_up{job="down"}', values: 1 0+0x10 1+0x10}
      - {series: 'isotune_ledger_errors_total{job="down"}', values: 0+30x10 300+0x11}
      - {series: 'isotune_ledger_up{job="unopened"}', values: 0+0x10 1+0x11}
      - {series: 'isotune_ledger_errors_total{job="unopened"}', values: 0+0x22}
      - {series: 'isotune_ledger_up{job="flaky"}', values: 1+0x22}
      - {series: 'isotune_ledger_errors_total{job="flaky"}', values: 0+1x10 10+0x11}
      - {series: 'isotune_ledger_up{job="passing"}', values: 1 1 1 0 1+0x18}
      - {series: 'isotune_ledger_errors_total{job="passing"}', values: 0 0 0 9+0x19}
    alert_rule_test:
      - {eval_time: 4m, alertname: IsotuneLedgerFailing}
      - eval_time: 8m
        alertname: IsotuneLedgerFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: down}
            exp_annotations: &failing
              summary: The ledger can't store trials.
              description: >-
                The database has been down, or has kept failing, for five minutes. The operator's
                log has its error.
          - {exp_labels: {severity: critical, job: unopened}, exp_annotations: *failing}
          - {exp_labels: {severity: critical, job: flaky}, exp_annotations: *failing}
      - {eval_time: 20m, alertname: IsotuneLedgerFailing}

  - name: a volume with under a tenth left
    interval: 1m
    input_series:
      - {series: 'isotune_ledger_free_bytes{job="full"}', values: 500+0x9 50+0x20}
      - {series: 'isotune_ledger_capacity_bytes{job="full"}', values: 1000+0x30}
      - {series: 'isotune_ledger_free_bytes{job="roomy"}', values: 110+0x30}
      - {series: 'isotune_ledger_capacity_bytes{job="roomy"}', values: 1000+0x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: IsotuneLedgerNearlyFull}
      - eval_time: 25m
        alertname: IsotuneLedgerNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, job: full}
            exp_annotations:
              summary: The ledger's volume is nearly full.
              description: >-
                5% of it is left. Enlarge its claim, or delete old runs and lower the chart's value
                retention.

  - name: an operator that is gone, but not one that restarts
    interval: 1m
    input_series:
      - {series: isotune_ledger_up, values: 1+0x4 stale _ _ 1+0x11 stale}
    alert_rule_test:
      - {eval_time: 7m, alertname: IsotuneOperatorAbsent}
      - {eval_time: 18m, alertname: IsotuneOperatorAbsent}
      - eval_time: 35m
        alertname: IsotuneOperatorAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus has no metrics from isotune's operator.
              description: The operator is down, or Prometheus doesn't scrape it.
