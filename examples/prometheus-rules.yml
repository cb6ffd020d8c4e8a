# Alert rules for Prometheus. They expect a scrape job called edgewarden:
#
#   - job_name: edgewarden
#     authorization: {credentials_file: /etc/prometheus/edgewarden-token}
#     static_configs: [{targets: ["gateway.example:8470"]}]
groups:
  - name: edgewarden
    rules:
      - alert: EdgewardenUnreachable
        expr: up{job="edgewarden"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Edgewarden at {{ $labels.instance }} does not answer."

      - alert: EdgewardenUnhealthy
        expr: edgewarden_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Edgewarden at {{ $labels.instance }} cannot judge all its feeds. See /healthz."

      - alert: EdgewardenHighIncident
        expr: sum without (severity) (edgewarden_alarms{severity="high"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A high {{ $labels.threat }} incident is open on feed {{ $labels.feed }}."

      - alert: EdgewardenGatewayIncident
        expr: sum without (severity) (edgewarden_gateway_alarms{severity=~"medium|high"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.threat }} incident is open at gateway {{ $labels.gateway }}."

      - alert: EdgewardenOutputDown
        expr: edgewarden_output_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Output {{ $labels.output }} is not delivering alerts."

      - alert: EdgewardenAlertsDropped
        expr: increase(edgewarden_outbox_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Output {{ $labels.output }} has lost alerts that waited too long."

      - alert: EdgewardenMalformedInput
        expr: >-
          sum without (reason) (rate(edgewarden_dropped_total{reason="malformed"}[15m]))
          > 0.1 * rate(edgewarden_records_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of what feed {{ $labels.feed }} brings cannot be read."
