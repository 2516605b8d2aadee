route:
  receiver: nobody
  group_by: [alertname, namespace, server]
  group_wait: 10s

receivers:
  # Alerts show in Alertmanager's own page. Add a webhook, Slack or pager receiver to be told of them.
  - name: nobody
