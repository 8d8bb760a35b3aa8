"""Checks the dashboard and the alerts in packaging/monitoring with a real Prometheus."""
