"""The source of the dashboards, the Prometheus rules and the canary analysis. `make dashboards` writes them."""
