# Merge this into prometheus.yml. The alerts and the dashboard go by the job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: jsvd
    scrape_interval: 15s
    static_configs:
      # One target for each host that runs jsvd. For a Prometheus elsewhere, set metrics under [daemon].
      - targets: ["127.0.0.1:9842"]
