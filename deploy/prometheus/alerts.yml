# Alerts for the metrics of `accelkit monitor`. They take the label `instance` to name a node.
groups:
  - name: accelkit
    rules:
      - alert: AccelkitMonitorDown
        expr: >-
          count by (instance) (last_over_time(accelkit_sample_timestamp_seconds[1d]))
          unless count by (instance) (accelkit_sample_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has stopped giving GPU metrics"
          description: No other alert can fire for it. Check the node and its monitor.

      - alert: AccelkitSamplesStale
        expr: time() - accelkit_sample_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The GPU metrics of {{ $labels.instance }} are old"
          description: Its monitor has ended and left a text file, or hangs, or the node's clock is behind.

      - alert: AccelkitGpuNotAnswering
        expr: accelkit_gpus_on_bus - accelkit_gpus_answering > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of the {{ $labels.vendor }} GPUs on the bus of {{ $labels.instance }} gave no answer"
          description: Run `accelkit doctor` there. After mending a driver, restart the monitor.

      # After a reboot, a dead card is in neither count of the alert above.
      - alert: AccelkitGpuLeftTheBus
        expr: >-
          max by (instance, vendor) (max_over_time(accelkit_gpus_on_bus[1d]))
          - max by (instance, vendor) (accelkit_gpus_on_bus) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $value }} of its {{ $labels.vendor }} GPUs within a day"
          description: Unless a card was taken out, check its power and its seating.

      - alert: AccelkitError
        expr: accelkit_problem{severity="error"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.device }} {{ . }}{{ end }} has the error {{ $labels.code }}"
          description: "`accelkit doctor` and the monitor's log give the cause and the remedy."

      # Those left out are caused by applications, are over, or are how a node was set up.
      - alert: AccelkitWarning
        expr: >-
          accelkit_problem{severity="warning",
          code!~"xid|page-fault|pages-retired|no-gpu|passed-through|integrated-left-out|order-unknown"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}{{ with $labels.device }} {{ . }}{{ end }} has the warning {{ $labels.code }}"
          description: "`accelkit doctor` gives the cause and the remedy."

      - alert: AccelkitUncorrectedErrors
        expr: increase(accelkit_ecc_uncorrected_errors_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} had uncorrectable ECC errors within an hour"
          description: Drain the node and reset the card. Replace it if this happens again.

      - alert: AccelkitCorrectedErrors
        expr: increase(accelkit_ecc_corrected_errors_total[1h]) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} corrected over 100 ECC errors within an hour"
          description: No data was lost. Run `accelkit burn --tests memory` when the card is free.

      - alert: AccelkitLinkErrors
        expr: increase(accelkit_peer_link_errors_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The links of {{ $labels.instance }} {{ $labels.device }} had errors within an hour"
          description: Reset the card, and reseat it or its bridge if they come back.

      # One wrong bit in 10^12, which PCIe permits, is 62 a minute on 16 lanes of generation 6.
      - alert: AccelkitPcieReplays
        expr: 60 * rate(accelkit_pcie_replays_total[10m]) > 62
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The PCIe link of {{ $labels.instance }} {{ $labels.device }} keeps sending packets again"
          description: Reseat the card, and check its riser.

      # A slowdown that comes and goes never lasts long enough for AccelkitWarning.
      - alert: AccelkitSlowdown
        expr: >-
          avg_over_time(accelkit_throttled{reason=~"thermal|hardware-thermal|hardware-slowdown|power-brake"}[15m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} is slowed down most of the time ({{ $labels.reason }})"
          description: Check its cooling and its power supply.

  # For the text file of `accelkit check --prometheus`.
  - name: accelkit-check
    rules:
      - alert: AccelkitCheckFailed
        expr: accelkit_check_verdict{verdict="fail"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} failed its {{ $labels.level }} check"
          description: The metric accelkit_check_finding has the codes, and `accelkit check` the remedies.

      - alert: AccelkitCheckInconclusive
        expr: accelkit_check_verdict{verdict="inconclusive"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.level }} check of {{ $labels.instance }} stays inconclusive"
          description: Something keeps the node from being checked. `accelkit check` says what.

      # The passive check runs on a timer, and the others only with jobs.
      - alert: AccelkitCheckStale
        expr: >-
          time() - max by (instance) (accelkit_check_timestamp_seconds) > 1800
          and on (instance) accelkit_check_verdict{level="passive"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not been checked for half an hour"
          description: Its last verdict is old. See `systemctl status accelkit-check.timer`.
