# Prometheus rules for a scrape job named `busmw`. docs/metrics.md describes the metrics.
# Each service counts its share of the events, so counts are summed. Each sees the whole bus, so gauges are not.
groups:
  - name: busmw
    rules:
      - alert: BusmwNoService
        expr: absent(busmw_connected == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No service is connected to the bus, so hosts refuse guarded actions. Check NATS and `busmw serve`.

      - alert: BusmwServiceDown
        expr: up{job="busmw"} == 0 or busmw_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The service at {{ $labels.instance }} cannot be scraped or is cut off from NATS.

      - alert: BusmwPluginDown
        expr: max by (plugin) (busmw_plugin_live_replicas) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Plugin {{ $labels.plugin }} has no live replica. Start its worker, or remove it from the roster.

      - alert: BusmwHandlerFailing
        expr: >-
          sum by (hook, plugin, handler) (rate(busmw_handler_failures_total[5m]))
          / sum by (hook, plugin, handler) (rate(busmw_handler_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.plugin }}/{{ $labels.handler }} fails on {{ $value | humanizePercentage }} of its calls."

      - alert: BusmwEventsUnchecked
        expr: sum by (hook) (rate(busmw_unchecked_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An outage or a limit keeps {{ $labels.hook }} events from their handlers. See `busmw status`.

      # A person's time is no fault, so this looks at handlers and not at whole decisions.
      - alert: BusmwHandlerSlow
        expr: >-
          histogram_quantile(0.99, sum by (le, plugin, handler)
          (rate(busmw_handler_duration_seconds_bucket{hook=~"before_tool_call|message_sending"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plugin }}/{{ $labels.handler }} holds up agents: its p99 is above one second."

      - alert: BusmwToolRanUnguarded
        expr: max(busmw_unguarded_tools) > 0
        labels: {severity: critical}
        annotations:
          summary: A tool ran unchecked, or after a refusal. `busmw status` names the host.

      - alert: BusmwNotGuarding
        expr: >-
          max by (kind) (busmw_problems{kind=~"plugin-disabled|nothing-checks|secret-unset|policy-.*|host-settings|writes-lost"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The bus does not guard as its policy says ({{ $labels.kind }}). `busmw status` has the remedy.

      - alert: BusmwApprovalsWaiting
        expr: max(busmw_pending_approvals) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls have been waiting for a person for 15 minutes. See `busmw approvals list`.

      - alert: BusmwObserverBehind
        expr: max by (plugin) (busmw_observer_lag) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Observer {{ $labels.plugin }} is behind the log. Add replicas before the log drops what it has not seen.

      - alert: BusmwRecordsDropped
        expr: max(increase(busmw_dropped_records_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records were lost before they reached the log. Check JetStream and the services.
