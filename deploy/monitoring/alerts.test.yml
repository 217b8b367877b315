# Run by `make test-monitoring`. Series have one value a minute.
rule_files: [alerts.yml]
tests:
  - name: losing one service warns, and losing the last is critical
    interval: 1m
    input_series:
      - series: 'busmw_connected{job="busmw",instance="a"}'
        values: 1 0x20
      - series: 'busmw_connected{job="busmw",instance="b"}'
        values: 1x9 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: BusmwNoService}
      - eval_time: 7m
        alertname: BusmwServiceDown
        exp_alerts:
          - exp_labels: {severity: warning, job: busmw, instance: a}
            exp_annotations:
              summary: The service at a cannot be scraped or is cut off from NATS.
      - eval_time: 12m
        alertname: BusmwNoService
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No service is connected to the bus, so hosts refuse guarded actions. Check NATS and `busmw serve`.

  - name: a plugin is down only when no service hears a replica
    interval: 1m
    input_series:
      - series: 'busmw_plugin_live_replicas{plugin="pii",instance="a"}'
        values: 0x10
      - series: 'busmw_plugin_live_replicas{plugin="pii",instance="b"}'
        values: 2x4 0x5
    alert_rule_test:
      - {eval_time: 4m, alertname: BusmwPluginDown}
      - eval_time: 7m
        alertname: BusmwPluginDown
        exp_alerts:
          - exp_labels: {severity: critical, plugin: pii}
            exp_annotations:
              summary: Plugin pii has no live replica. Start its worker, or remove it from the roster.

  - name: one failure in a hundred is borne, and one in ten is not
    interval: 1m
    input_series:
      - series: 'busmw_handler_duration_seconds_count{hook="before_tool_call",plugin="pii",handler="scan"}'
        values: 0+100x30
      - series: 'busmw_handler_failures_total{hook="before_tool_call",plugin="pii",handler="scan",kind="timeout"}'
        values: 0+1x14 24+10x15
    alert_rule_test:
      - {eval_time: 14m, alertname: BusmwHandlerFailing}
      - eval_time: 28m
        alertname: BusmwHandlerFailing
        exp_alerts:
          - exp_labels: {severity: critical, hook: before_tool_call, plugin: pii, handler: scan}
            exp_annotations:
              summary: pii/scan fails on 10% of its calls.

  - name: one unchecked event is no alert, and a run of them is
    interval: 1m
    input_series:
      - series: 'busmw_unchecked_total{hook="before_tool_call"}'
        values: 0 1x9 2+5x10
    alert_rule_test:
      - {eval_time: 7m, alertname: BusmwEventsUnchecked}
      - eval_time: 19m
        alertname: BusmwEventsUnchecked
        exp_alerts:
          - exp_labels: {severity: warning, hook: before_tool_call}
            exp_annotations:
              summary: An outage or a limit keeps before_tool_call events from their handlers. See `busmw status`.

  - name: a handler turns slow
    interval: 1m
    input_series:
      - series: 'busmw_handler_duration_seconds_bucket{hook="before_tool_call",plugin="pii",handler="scan",le="0.5"}'
        values: 0+100x14 1490+90x20
      - series: 'busmw_handler_duration_seconds_bucket{hook="before_tool_call",plugin="pii",handler="scan",le="2.5"}'
        values: 0+100x35
      - series: 'busmw_handler_duration_seconds_bucket{hook="before_tool_call",plugin="pii",handler="scan",le="+Inf"}'
        values: 0+100x35
    alert_rule_test:
      - {eval_time: 14m, alertname: BusmwHandlerSlow}
      - eval_time: 30m
        alertname: BusmwHandlerSlow
        exp_alerts:
          - exp_labels: {severity: warning, plugin: pii, handler: scan}
            exp_annotations:
              summary: "pii/scan holds up agents: its p99 is above one second."

  - name: an unguarded tool alerts at once
    interval: 1m
    input_series:
      - series: 'busmw_unguarded_tools'
        values: 0 0 1
    alert_rule_test:
      - {eval_time: 1m, alertname: BusmwToolRanUnguarded}
      - eval_time: 2m
        alertname: BusmwToolRanUnguarded
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A tool ran unchecked, or after a refusal. `busmw status` names the host.

  - name: approvals and observers alert only when they stay behind
    interval: 1m
    input_series:
      - series: 'busmw_pending_approvals'
        values: 1x20
      - series: 'busmw_observer_lag{plugin="audit"}'
        values: 5000x20
    alert_rule_test:
      - {eval_time: 9m, alertname: BusmwApprovalsWaiting}
      - {eval_time: 9m, alertname: BusmwObserverBehind}
      - eval_time: 16m
        alertname: BusmwApprovalsWaiting
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls have been waiting for a person for 15 minutes. See `busmw approvals list`.
      - eval_time: 16m
        alertname: BusmwObserverBehind
        exp_alerts:
          - exp_labels: {severity: warning, plugin: audit}
            exp_annotations:
              summary: Observer audit is behind the log. Add replicas before the log drops what it has not seen.

  - name: dropped records alert, and old losses do not
    interval: 1m
    input_series:
      - series: 'busmw_dropped_records_total'
        values: 7x4 9x20
    alert_rule_test:
      - {eval_time: 4m, alertname: BusmwRecordsDropped}
      - eval_time: 6m
        alertname: BusmwRecordsDropped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Records were lost before they reached the log. Check JetStream and the services.
      - {eval_time: 20m, alertname: BusmwRecordsDropped}

  - name: a disabled plugin is critical once it has lasted, and a host that is only silent is not
    interval: 1m
    input_series:
      - series: 'busmw_problems{kind="plugin-disabled"}'
        values: 1x10
      - series: 'busmw_problems{kind="host-silent"}'
        values: 1x10
    alert_rule_test:
      - {eval_time: 4m, alertname: BusmwNotGuarding}
      - eval_time: 6m
        alertname: BusmwNotGuarding
        exp_alerts:
          - exp_labels: {severity: critical, kind: plugin-disabled}
            exp_annotations:
              summary: The bus does not guard as its policy says (plugin-disabled). `busmw status` has the remedy.
