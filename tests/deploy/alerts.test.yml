# For `promtool test rules`. A value stands for a minute. n1 has the fault, and n2 must raise nothing.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a monitor stops, and another only gets a new pod
    interval: 1m
    input_series:
      - {series: 'accelkit_sample_timestamp_seconds{instance="n1"}', values: 0+60x10 stale}
      - {series: 'accelkit_sample_timestamp_seconds{instance="n2", pod="a"}', values: 0+60x10 stale}
      - {series: 'accelkit_sample_timestamp_seconds{instance="n2", pod="b"}', values: _x13 780+60x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitMonitorDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: n1 has stopped giving GPU metrics
              description: No other alert can fire for it. Check the node and its monitor.

  - name: a text file is left behind
    interval: 1m
    input_series:
      - {series: 'accelkit_sample_timestamp_seconds{instance="n1"}', values: 0+60x10 600x30}
      - {series: 'accelkit_sample_timestamp_seconds{instance="n2"}', values: 0+60x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 18m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitSamplesStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: The GPU metrics of n1 are old
              description: Its monitor has ended and left a text file, or hangs, or the node's clock is behind.

  - name: a card stops answering, and another misses one reading
    interval: 1m
    input_series:
      - {series: 'accelkit_gpus_on_bus{instance="n1", vendor="nvidia"}', values: 8x30}
      - {series: 'accelkit_gpus_answering{instance="n1", vendor="nvidia"}', values: 8x10 7x20}
      - {series: 'accelkit_gpus_on_bus{instance="n2", vendor="nvidia"}', values: 8x30}
      - {series: 'accelkit_gpus_answering{instance="n2", vendor="nvidia"}', values: 8x18 7 8x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitGpuNotAnswering
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, vendor: nvidia}
            exp_annotations:
              summary: 1 of the nvidia GPUs on the bus of n1 gave no answer
              description: Run `accelkit doctor` there. After mending a driver, restart the monitor.

  - name: a node comes back without a card
    interval: 1m
    input_series:
      - {series: 'accelkit_gpus_on_bus{instance="n1", vendor="amd", pod="a"}', values: 8x10 stale}
      - {series: 'accelkit_gpus_on_bus{instance="n1", vendor="amd", pod="b"}', values: _x15 7x20}
      - {series: 'accelkit_gpus_on_bus{instance="n2", vendor="amd"}', values: 7x10 8x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 18m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitGpuLeftTheBus
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, vendor: amd}
            exp_annotations:
              summary: n1 has lost 1 of its amd GPUs within a day
              description: Unless a card was taken out, check its power and its seating.

  - name: an error of the whole node comes and goes
    interval: 1m
    input_series:
      - {series: 'accelkit_problem{instance="n1", code="driver-mismatch", severity="error"}', values: _x5 1x10 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitError
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, code: driver-mismatch}
            exp_annotations:
              summary: n1 has the error driver-mismatch
              description: "`accelkit doctor` and the monitor's log give the cause and the remedy."

  - name: a link stays narrow, and an application causes an Xid
    interval: 1m
    input_series:
      - {series: 'accelkit_problem{instance="n1", device="nvidia:0", code="pcie-degraded", severity="warning"}', values: 1x30}
      - {series: 'accelkit_problem{instance="n2", device="nvidia:0", code="xid", severity="warning"}', values: 1x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitWarning
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "nvidia:0", code: pcie-degraded}
            exp_annotations:
              summary: n1 nvidia:0 has the warning pcie-degraded
              description: "`accelkit doctor` gives the cause and the remedy."

  - name: an uncorrectable error, and a counter that a reset clears
    interval: 1m
    input_series:
      - {series: 'accelkit_ecc_uncorrected_errors_total{instance="n1", device="nvidia:0"}', values: 0x10 1x80}
      - {series: 'accelkit_ecc_uncorrected_errors_total{instance="n2", device="nvidia:0"}', values: 3x10 0x80}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitUncorrectedErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, device: "nvidia:0"}
            exp_annotations:
              summary: n1 nvidia:0 had uncorrectable ECC errors within an hour
              description: Drain the node and reset the card. Replace it if this happens again.

  - name: many corrected errors, and a few
    interval: 1m
    input_series:
      - {series: 'accelkit_ecc_corrected_errors_total{instance="n1", device="nvidia:0"}', values: 0+5x70}
      - {series: 'accelkit_ecc_corrected_errors_total{instance="n2", device="nvidia:0"}', values: 9000+1x70}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitCorrectedErrors
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "nvidia:0"}
            exp_annotations:
              summary: n1 nvidia:0 corrected over 100 ECC errors within an hour
              description: No data was lost. Run `accelkit burn --tests memory` when the card is free.

  - name: new errors of a link, and old ones
    interval: 1m
    input_series:
      - {series: 'accelkit_peer_link_errors_total{instance="n1", device="nvidia:0"}', values: 0x10 2x10}
      - {series: 'accelkit_peer_link_errors_total{instance="n2", device="nvidia:0"}', values: 7x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitLinkErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "nvidia:0"}
            exp_annotations:
              summary: The links of n1 nvidia:0 had errors within an hour
              description: Reset the card, and reseat it or its bridge if they come back.

  - name: more replays than PCIe permits, and fewer
    interval: 1m
    input_series:
      - {series: 'accelkit_pcie_replays_total{instance="n1", device="nvidia:0"}', values: 0+100x30}
      - {series: 'accelkit_pcie_replays_total{instance="n2", device="nvidia:0"}', values: 0+50x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitPcieReplays
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "nvidia:0"}
            exp_annotations:
              summary: The PCIe link of n1 nvidia:0 keeps sending packets again
              description: Reseat the card, and check its riser.

  - name: heat slows a card on and off, and another is at its power limit
    interval: 1m
    input_series:
      - {series: 'accelkit_throttled{instance="n1", device="nvidia:0", reason="thermal"}', values: 1x3 0 1x3 0 1x3 0 1x3 0 1x3 0}
      - {series: 'accelkit_throttled{instance="n2", device="nvidia:0", reason="power-cap"}', values: 1x24}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitSlowdown
        eval_time: 24m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, device: "nvidia:0", reason: thermal}
            exp_annotations:
              summary: n1 nvidia:0 is slowed down most of the time (thermal)
              description: Check its cooling and its power supply.

  - name: a check fails, and another is inconclusive for a moment
    interval: 1m
    input_series:
      - {series: 'accelkit_check_verdict{instance="n1", level="passive", verdict="fail"}', values: 0x10 1x10}
      - {series: 'accelkit_check_verdict{instance="n2", level="passive", verdict="inconclusive"}', values: 1x10 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitCheckFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, level: passive, verdict: fail}
            exp_annotations:
              summary: n1 failed its passive check
              description: The metric accelkit_check_finding has the codes, and `accelkit check` the remedies.

  - name: a check stays inconclusive
    interval: 1m
    input_series:
      - {series: 'accelkit_check_verdict{instance="n1", level="short", verdict="inconclusive"}', values: 1x20}
      - {series: 'accelkit_check_verdict{instance="n2", level="short", verdict="inconclusive"}', values: 0x20}
    alert_rule_test:
      - alertname: AccelkitCheckInconclusive
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, level: short, verdict: inconclusive}
            exp_annotations:
              summary: The short check of n1 stays inconclusive
              description: Something keeps the node from being checked. `accelkit check` says what.

  - name: a timer has stopped, and another node has had no job for a while
    interval: 1m
    input_series:
      - {series: 'accelkit_check_timestamp_seconds{instance="n1"}', values: 0x50}
      - {series: 'accelkit_check_verdict{instance="n1", level="passive", verdict="pass"}', values: 1x50}
      - {series: 'accelkit_check_timestamp_seconds{instance="n2"}', values: 0x50}
      - {series: 'accelkit_check_verdict{instance="n2", level="short", verdict="pass"}', values: 1x50}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 35m, exp_samples: []}
    alert_rule_test:
      - alertname: AccelkitCheckStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: n1 has not been checked for half an hour
              description: Its last verdict is old. See `systemctl status accelkit-check.timer`.
