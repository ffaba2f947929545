global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts look for this job's name.
  - job_name: pgfeed
    static_configs:
      # The Compose service. Elsewhere, list each server's --metrics-listen.
      - targets: ["pgfeed:8081"]

  # The alerts look for this name too. It is for "pgfeed queue forward", since a server reports the forwarders inside it.
  - job_name: pgfeed-forward
    file_sd_configs:
      - files: [forwarders.yml]
