# Alerts on one Berth and its fleet. Critical ones should wake someone; warnings can wait a day.
groups:
  - name: berth-service
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No allocator leads, so nothing can be placed.
          description: Check that an allocator runs, is scraped and reaches PostgreSQL.

      - alert: BerthNoProber
        expr: absent(berth_ready{part="prober"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No prober is ready. Placement stops two minutes after the last report.
          description: Check that a prober runs, is scraped and reaches PostgreSQL.

      - alert: BerthNoBootstrapper
        expr: absent(berth_ready{part="bootstrapper"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No bootstrapper is ready, so deploys and other operations wait.
          description: Check that a bootstrapper runs, is scraped and reaches PostgreSQL.

      - alert: BerthOperatorNotReady
        expr: max(berth_ready{part="operator"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator follows Berth, so no Placement object is applied or brought up to date.
          description: Its log says why. Check its token, Berth's address and its rights on the hub.

      - alert: BerthPlacementsUnconfirmed
        expr: max(berth_placements_unconfirmed) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The operator has not confirmed some placements to the leader, so they cannot grow or fail over.
          description: berth placement list -o wide shows which. Check that the operator and its hub are up, and that their objects are Synced.

      - alert: BerthPlacementsNotTakenBack
        expr: sum(rate(berth_operator_reconciles_total{outcome="not_taken_back"}[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Berth has lost the placements of some objects and cannot take them back, so it may give their room to others.
          description: kubectl get placements -A -o wide shows which, and why.

      - alert: BerthRedisNotWritable
        expr: min(berth_redis_writable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis takes no writes. Placement stops two minutes after the last report.
          description: Run berth doctor, which says whether Redis is down, read-only or full.

      - alert: BerthCallsFailing
        expr: |
          sum(rate(rpc_server_call_duration_seconds_count{rpc_method=~"berth.v1.(Allocator|Placement)Service/.+",
            rpc_response_status_code=~"UNAVAILABLE|INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
          / sum(rate(rpc_server_call_duration_seconds_count{rpc_method=~"berth.v1.(Allocator|Placement)Service/.+"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls about allocations and placements fail."
          description: The usual causes are PostgreSQL, Redis or overload. See the allocator's log.

      - alert: BerthAllocateSlow
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(
            rpc_server_call_duration_seconds_bucket{rpc_method="berth.v1.AllocatorService/Allocate"}[5m]
          ))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One Allocate in a hundred takes {{ $value | humanizeDuration }} or more.
          description: If commits are slow too, look at PostgreSQL and its disk.

      - alert: BerthStreamLagging
        expr: |
          histogram_quantile(0.9, sum by (stream, le) (rate(berth_stream_lag_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Entries of {{ $labels.stream }} wait {{ $value | humanizeDuration }} to be read.
          description: Its readers are overloaded, or their clocks and Redis's differ.

      - alert: BerthOperationsUnclaimed
        expr: max(berth_operations_unclaimed) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} operations have their turn, but no worker."
          description: Add a bootstrapper, or raise BERTH_MAX_OPERATIONS.

      - alert: BerthOperationFailed
        expr: sum by (kind) (increase(berth_operations_ended_total{outcome="FAILED"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An operation of kind {{ $labels.kind }} has failed.
          description: "`berth operation list` shows which, and `berth operation retry` resumes it."

  - name: berth-fleet
    rules:
      - alert: BerthNothingFits
        expr: |
          sum(rate(berth_refusals_total{reason=~"NO_NODE_FITS|INSUFFICIENT_.+|OVER_THRESHOLD"}[10m]))
          / sum(rate(berth_decisions_total[10m])) > 0.5
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused for want of room."
          description: "`berth decision list` shows what was asked for. Add nodes or a cluster."

      - alert: BerthPlacementWaitsLong
        expr: max(berth_queue_longest_wait_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A placement has waited for {{ $value | humanizeDuration }}.
          description: "`berth queue` shows which, and what it waits for."

      - alert: BerthFailoverPaused
        expr: max(berth_failover_paused) == 1 and sum(berth_placements{state="DEGRADED"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Most clusters seem down, so no placement fails over.
          description: "Check the probers and their network. If the clusters are really gone, `berth cluster drain` moves their placements."

      - alert: BerthFleetNearlyFull
        expr: |
          min(max by (cluster) (berth_cluster_utilization_ratio)
            and on (cluster) berth_cluster_state{state="ACTIVE"}) > 0.8
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The emptiest active cluster is {{ $value | humanizePercentage }} full.
          description: By default a cluster takes nothing more from 85%. Add nodes or a cluster.

      - alert: BerthClusterUnhealthy
        expr: |
          max by (cluster) (berth_cluster_health_status{status="unhealthy"})
          and on (cluster) berth_cluster_state{state="ACTIVE"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Cluster {{ $labels.cluster }} is unhealthy.
          description: "`berth cluster describe {{ $labels.cluster }}` says why."

      - alert: BerthClustersNotProbed
        expr: count(max by (cluster) (berth_cluster_health_status{status="unknown"}))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nothing recent is known of {{ $value }} clusters, so they take nothing.
          description: Check the probers, and Redis.

      - alert: BerthCheckFailing
        expr: |
          max by (cluster, check, name) (berth_cluster_check_status{status="unhealthy", check!="certificates"})
          and on (cluster) berth_cluster_state{state="ACTIVE"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} {{ $labels.name }} of cluster {{ $labels.cluster }} is unhealthy."
          description: "`berth cluster describe {{ $labels.cluster }}` says why."

      - alert: BerthCertificateEndsThisMonth
        expr: |
          min by (cluster, certificate) (berth_cluster_certificate_expiry_timestamp_seconds) - time()
          < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.certificate }} of cluster {{ $labels.cluster }} ends in {{ $value | humanizeDuration }}."
          description: Renew it. If it was imported, import the new dates too.

      - alert: BerthCertificateEndsThisWeek
        expr: |
          min by (cluster, certificate) (berth_cluster_certificate_expiry_timestamp_seconds) - time()
          < 7 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.certificate }} of cluster {{ $labels.cluster }} ends in {{ $value | humanizeDuration }}."
          description: Renew it now. If it was imported, import the new dates too.
