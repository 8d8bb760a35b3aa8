# Prometheus alert rules for Skidway. They expect the scrape job to be named "skidway".
groups:
  - name: skidway
    rules:
      - alert: SkidwayDown
        expr: up{job="skidway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stopped, still recovering, or has a core that does not answer."

      - alert: SkidwayNoQuorum
        expr: skidway_quorum_lease == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The quorum does not answer {{ $labels.instance }}. Its view of the partitions may be out of date."

      # Every node counts these for the whole cluster, so they fire once, whichever nodes are down.
      - alert: SkidwayNodesDown
        expr: max by (cluster_id) (skidway_nodes{state="down"} * on (job, instance) group_left (cluster_id) skidway_info) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes of cluster {{ $labels.cluster_id }} are down. `skidway cluster` names them."

      - alert: SkidwayPartitionsLeaderless
        expr: max by (cluster_id) (skidway_leaderless_partitions * on (job, instance) group_left (cluster_id) skidway_info) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of cluster {{ $labels.cluster_id }} have no leader, and can be neither written nor read."

      - alert: SkidwayPartitionsLost
        expr: max by (cluster_id) (skidway_lost_partitions * on (job, instance) group_left (cluster_id) skidway_info) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of cluster {{ $labels.cluster_id }} have no whole copy, and wait for `skidway cluster accept-loss`."

      - alert: SkidwayPartitionsDamaged
        expr: skidway_damaged_partitions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} have records that cannot be read. `skidway verify` names them."

      - alert: SkidwayDamageMended
        expr: increase(skidway_mended_segments_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has mended damaged segments from other replicas. Nothing is lost, but its disk may be failing."

      - alert: SkidwayReplicasDiffer
        expr: skidway_differing_partitions > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions on {{ $labels.instance }} hold other committed records than another replica. `skidway verify` names them."

      - alert: SkidwayScrubOverdue
        expr: skidway_scrub_age_seconds > skidway_scrub_period_seconds
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has records that have not been checked for {{ $value | humanizeDuration }}."

      - alert: SkidwayPartitionsOffline
        expr: skidway_offline_partitions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions are offline on {{ $labels.instance }}. Its log names them and the cause."

      - alert: SkidwayUnderReplicated
        expr: skidway_under_replicated_partitions > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions that {{ $labels.instance }} leads have a replica out of sync."

      - alert: SkidwayTooFewInSync
        expr: skidway_under_min_isr_partitions > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions that {{ $labels.instance }} leads refuse acks=all, for lack of replicas."

      # Only for the topics in skidway.metrics.partitions.
      - alert: SkidwayPartitionStuck
        expr: >-
          skidway_partition_end_offset - skidway_partition_high_watermark > 0
          and changes(skidway_partition_high_watermark[5m]) == 0
          and skidway_partition_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} holds {{ $value }} records that no consumer can see, for lack of replicas."

      - alert: SkidwayCertificateExpiring
        expr: skidway_certificate_expiry_time_seconds - time() > 0 < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.subject }} on {{ $labels.instance }} runs out in {{ $value | humanizeDuration }}."

      - alert: SkidwayCertificateExpired
        expr: skidway_certificate_expiry_time_seconds <= time()
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.subject }} has expired, on listener {{ $labels.listener }} of {{ $labels.instance }}."

      - alert: SkidwayDiskHangs
        expr: skidway_disk_stall_seconds > 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} hangs: records have waited {{ $value | humanizeDuration }} for a sync."

      - alert: SkidwayDiskFull
        expr: skidway_disk_available_bytes <= skidway_disk_reserve_bytes
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses producers, because its disk is full."

      - alert: SkidwayDiskFilling
        expr: >-
          predict_linear(skidway_disk_available_bytes[1h], 6 * 3600) < skidway_disk_reserve_bytes
          and skidway_disk_available_bytes < 0.3 * skidway_disk_size_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within six hours."

      - alert: SkidwayProduceErrors
        expr: >-
          sum by (instance) (rate(skidway_request_errors_total{request="Produce"}[5m]))
          > 0.01 * sum by (instance) (rate(skidway_request_seconds_count{request="Produce"}[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the Produce requests to {{ $labels.instance }} fail."

      - alert: SkidwayProduceSlow
        expr: histogram_quantile(0.99, rate(skidway_request_seconds_bucket{request="Produce"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Produce has a p99 of {{ $value | humanizeDuration }} on {{ $labels.instance }}. `skidway profile` shows why."

      - alert: SkidwayCoreStalling
        expr: rate(skidway_core_stall_seconds_sum[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} is overloaded, or shares its CPU with other work."

      - alert: SkidwayGroupBehind
        expr: skidway_group_lag_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind in {{ $labels.topic }}."

      - alert: SkidwayLagUnknown
        expr: skidway_group_lag_complete == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot measure the lag of all its groups, so one may be behind without an alert."
