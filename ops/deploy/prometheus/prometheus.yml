# For compose.yaml, where the name "worker" has an address for each replica.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: runfleet
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464}
