# Alerts for siltmq: name this file under `rule_files` in prometheus.yml.
# Each cluster is one job, whose name starts with "siltmq", and each node is one of its targets.
groups:
  - name: siltmq-availability
    rules:
      - alert: SiltmqNodeDown
        expr: up{job=~"siltmq.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer its scraper."
          description: Look at the node's log, and at the scraper's token.

      - alert: SiltmqUnhealthy
        expr: siltmq_problems > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot do all of its work."
          description: Its /healthz gives the reasons. A restart does not mend damage.

      - alert: SiltmqPartitionsOffline
        expr: max by (job) (siltmq_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partitions of {{ $labels.job }} without a leader: {{ $value }}."
          description: Run `siltmq cluster status`, or on a single node read /healthz.

      - alert: SiltmqUnderReplicated
        expr: max by (job) (siltmq_under_replicated_shards) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shards of {{ $labels.job }} with a replica out of sync: {{ $value }}."
          description: Run `siltmq cluster status` to see which node is behind.

      - alert: SiltmqEtcdUnreachable
        expr: siltmq_etcd_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from etcd."
          description: Leaders go on serving, but none can be replaced until etcd is back.

      - alert: SiltmqLeadersFlapping
        # Once for each minute with an election, however many shards changed hands in it.
        expr: count_over_time((sum by (job) (increase(siltmq_leader_elections_total[2m])) > 0)[30m:1m]) > 20
        labels: {severity: warning}
        annotations:
          summary: "Shards of {{ $labels.job }} keep changing leaders."
          description: Unless shards are being moved, look for a node that stalls or loses etcd.

      - alert: SiltmqCertificateExpiring
        expr: siltmq_tls_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} of {{ $labels.instance }} has less than 14 days left."
          description: Replace the files. The broker reads them again by itself.

      - alert: SiltmqCertificateRefused
        expr: siltmq_tls_reload_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses its changed TLS files."
          description: It goes on with the old ones, and its log says why.

  - name: siltmq-disks
    rules:
      - alert: SiltmqDiskFillingUp
        expr: siltmq_disk_full_in_seconds < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} is full in {{ $value | humanizeDuration }}."
          description: Shorten retention, or add a disk or a tier.

      - alert: SiltmqDiskAboutToFill
        expr: siltmq_disk_full_in_seconds < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} is full in {{ $value | humanizeDuration }}."
          description: Producers will be refused. Shorten retention, or add a disk or a tier.

      - alert: SiltmqDiskLow
        expr: siltmq_disk_free_bytes / siltmq_disk_capacity_bytes < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
          description: A burst would fill it. Shorten retention, or add a disk or a tier.

      - alert: SiltmqDiskSaturated
        # An SSD does many things at once, so being busy is a problem only if they also take long.
        expr: |
          rate(siltmq_disk_busy_seconds_total[5m]) > 0.9
          and
          (rate(siltmq_disk_read_seconds_total[5m]) + rate(siltmq_disk_write_seconds_total[5m]))
            / (rate(siltmq_disk_reads_total[5m]) + rate(siltmq_disk_writes_total[5m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.directory }} on {{ $labels.instance }} is busy and slow."
          description: Run `siltmq doctor`.

      - alert: SiltmqReadsFailing
        expr: rate(siltmq_cold_read_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Reads from the {{ $labels.tier }} tier fail on {{ $labels.instance }}."
          description: Its log names the file or the object.

  - name: siltmq-speed
    rules:
      - alert: SiltmqProduceSlow
        expr: histogram_quantile(0.99, rate(siltmq_produce_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write in 100 takes over 500 ms on {{ $labels.instance }}."
          description: Run `siltmq doctor`.

      - alert: SiltmqFsyncSlow
        expr: histogram_quantile(0.99, rate(siltmq_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One fsync in 100 takes over 250 ms on {{ $labels.instance }}."
          description: Every write to a `sync` topic waits for one. Run `siltmq doctor`.

      - alert: SiltmqEventLoopSaturated
        expr: rate(siltmq_event_loop_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses all of the one core that serves its requests."
          description: Have producers send larger batches, or add a node.

      - alert: SiltmqOutOfDescriptors
        expr: process_open_fds{job=~"siltmq.*"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit of open files."
          description: Raise LimitNOFILE, or lower max.connections.

  - name: siltmq-clients
    rules:
      - alert: SiltmqGroupFallingBehind
        expr: |
          max without (instance) (siltmq_consumer_lag_messages) > 10000
          and
          max without (instance) (siltmq_consumer_lag_messages)
            >= max without (instance) (siltmq_consumer_lag_messages offset 10m)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanize }} messages behind in {{ $labels.topic }}, and not catching up."
          description: Run `siltmq doctor`, which tells a slow consumer from a slow broker.

      - alert: SiltmqTenantRefused
        expr: sum without (instance) (rate(siltmq_tenant_refusals_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tenant {{ $labels.tenant }} is at its limit of {{ $labels.limit }}."
          description: Raise the limit, or have the tenant use less.
