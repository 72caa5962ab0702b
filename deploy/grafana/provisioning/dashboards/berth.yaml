# Has Grafana load Berth's dashboards from the folder that compose.yaml mounts.
apiVersion: 1
providers:
  - name: berth
    folder: Berth
    type: file
    options:
      path: /etc/grafana/dashboards
