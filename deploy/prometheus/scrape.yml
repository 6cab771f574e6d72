# Merge this into prometheus.yml. Keep the job_name, because the alerts and the dashboard use it.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: jsvd
    scrape_interval: 15s
    static_configs:
      # One target for each host that runs jsvd. If Prometheus runs on another host,
      # set metrics under [daemon].
      - targets: ["127.0.0.1:9842"]
