# Scrapes the three services under the names that compose.yaml gives them.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: berth-allocator
    static_configs:
      - targets: [allocator:9464]
  - job_name: berth-prober
    static_configs:
      - targets: [prober:9465]
  - job_name: berth-bootstrapper
    static_configs:
      - targets: [bootstrapper:9466]
