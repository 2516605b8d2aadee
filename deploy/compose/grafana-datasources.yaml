# Exemplars lead to traces, traces to events, and events back to traces. Grafana reads $$ as $.
apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 5s
      exemplarTraceIdDestinations:
        - name: trace_id
          datasourceUid: tempo

  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
    jsonData:
      tracesToLogsV2:
        datasourceUid: loki
        # A call may wait for an hour after its first span has ended.
        spanStartTimeShift: -1h
        spanEndTimeShift: 1h
        customQuery: true
        # The whole line is searched, so this also finds events that name the trace as exchange_trace_id.
        query: '{service_name=~".+"} |= "$${__span.traceId}"'

  - name: Loki
    uid: loki
    type: loki
    access: proxy
    url: http://loki:3100
    jsonData:
      derivedFields:
        - name: Trace
          datasourceUid: tempo
          matcherRegex: '"trace_id": ?"([0-9a-f]{32})"'
          url: "$${__value.raw}"
