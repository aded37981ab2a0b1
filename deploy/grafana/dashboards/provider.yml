apiVersion: 1
providers:
  - name: cohortd
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
