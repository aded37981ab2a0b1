global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: cohortd
    static_configs:
      - targets: [cohortd-1:9464, cohortd-2:9464]
