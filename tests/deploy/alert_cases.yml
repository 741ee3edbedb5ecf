# For `promtool test rules`. Each case has a node that is ill, and one that only looks it.
rule_files: [../../deploy/prometheus-alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node that stays down, but not one that restarts nor another job's
    interval: 1m
    input_series:
      - {series: 'up{job="siltmq-eu", instance="ill"}', values: 1 0x5}
      - {series: 'up{job="siltmq-eu", instance="well"}', values: 1 1 1 0 0 1}
      - {series: 'up{job="mail", instance="other"}', values: 0x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: SiltmqNodeDown
        exp_alerts:
          - exp_labels: {severity: critical, job: siltmq-eu, instance: ill}
            exp_annotations:
              summary: ill does not answer its scraper.
              description: Look at the node's log, and at the scraper's token.

  - name: a lasting problem, but not a change of leader
    interval: 1m
    input_series:
      - {series: 'siltmq_problems{instance="ill"}', values: 1x6}
      - {series: 'siltmq_problems{instance="well"}', values: 0x4 1 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: SiltmqUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: "ill cannot do all of its work."
              description: Its /healthz gives the reasons. A restart does not mend damage.

  - name: offline partitions once for a cluster, but not a failover
    interval: 1m
    input_series:
      - {series: 'siltmq_offline_partitions{job="ill", instance="a"}', values: 7x2}
      - {series: 'siltmq_offline_partitions{job="ill", instance="b"}', values: 7x2}
      - {series: 'siltmq_offline_partitions{job="well", instance="c"}', values: 0 0 7}
    alert_rule_test:
      - eval_time: 2m
        alertname: SiltmqPartitionsOffline
        exp_alerts:
          - exp_labels: {severity: critical, job: ill}
            exp_annotations:
              summary: "Partitions of ill without a leader: 7."
              description: Run `siltmq cluster status`, or on a single node read /healthz.

  - name: a replica that stays behind, but not a restart
    interval: 1m
    input_series:
      - {series: 'siltmq_under_replicated_shards{job="ill", instance="a"}', values: 2x11}
      - {series: 'siltmq_under_replicated_shards{job="ill", instance="b"}', values: 2x11}
      - {series: 'siltmq_under_replicated_shards{job="well", instance="c"}', values: 0x6 3x4}
    alert_rule_test:
      - eval_time: 11m
        alertname: SiltmqUnderReplicated
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations:
              summary: "Shards of ill with a replica out of sync: 2."
              description: Run `siltmq cluster status` to see which node is behind.

  - name: etcd that stays silent
    interval: 1m
    input_series:
      - {series: 'siltmq_etcd_up{instance="ill"}', values: 0x3}
      - {series: 'siltmq_etcd_up{instance="well"}', values: 1 1 1 0}
    alert_rule_test:
      - eval_time: 3m
        alertname: SiltmqEtcdUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations:
              summary: "ill gets no answer from etcd."
              description: Leaders go on serving, but none can be replaced until etcd is back.

  - name: elections that go on, but not one failover of many shards
    interval: 1m
    input_series:
      - {series: 'siltmq_leader_elections_total{job="ill", instance="a"}', values: 0+1x30}
      - {series: 'siltmq_leader_elections_total{job="ill", instance="b"}', values: 0+1x30}
      - {series: 'siltmq_leader_elections_total{job="well", instance="c"}', values: 0x20 500x9}
    alert_rule_test:
      - eval_time: 30m
        alertname: SiltmqLeadersFlapping
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations:
              summary: "Shards of ill keep changing leaders."
              description: Unless shards are being moved, look for a node that stalls or loses etcd.

  - name: a certificate with 13 days left, but not one with 15
    interval: 1m
    input_series:
      - {series: 'siltmq_tls_expiry_timestamp_seconds{instance="ill", file="tls.cert.file"}', values: 1123200x1}
      - {series: 'siltmq_tls_expiry_timestamp_seconds{instance="well", file="tls.cert.file"}', values: 1296000x1}
    alert_rule_test:
      - eval_time: 1m
        alertname: SiltmqCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, file: tls.cert.file}
            exp_annotations:
              summary: "tls.cert.file of ill has less than 14 days left."
              description: Replace the files. The broker reads them again by itself.

  - name: refused TLS files, but not the moment between a certificate and its key
    interval: 1m
    input_series:
      - {series: 'siltmq_tls_reload_failing{instance="ill"}', values: 1x6}
      - {series: 'siltmq_tls_reload_failing{instance="well"}', values: 0x5 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: SiltmqCertificateRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: "ill refuses its changed TLS files."
              description: It goes on with the old ones, and its log says why.

  - name: a disk with two days left, but not a burst
    interval: 1m
    input_series:
      - {series: 'siltmq_disk_full_in_seconds{instance="ill", directory="/data"}', values: 172800x61}
      - {series: 'siltmq_disk_full_in_seconds{instance="well", directory="/data"}', values: _x30 172800x31}
    alert_rule_test:
      - eval_time: 61m
        alertname: SiltmqDiskFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, directory: /data}
            exp_annotations:
              summary: "/data on ill is full in 2d 0h 0m 0s."
              description: Shorten retention, or add a disk or a tier.

  - name: a disk with an hour left, but not one with a day
    interval: 1m
    input_series:
      - {series: 'siltmq_disk_full_in_seconds{instance="ill", directory="/data"}', values: 3600x11}
      - {series: 'siltmq_disk_full_in_seconds{instance="well", directory="/data"}', values: 86400x11}
    alert_rule_test:
      - eval_time: 11m
        alertname: SiltmqDiskAboutToFill
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill, directory: /data}
            exp_annotations:
              summary: "/data on ill is full in 1h 0m 0s."
              description: Producers will be refused. Shorten retention, or add a disk or a tier.

  - name: a disk with little room
    interval: 1m
    input_series:
      - {series: 'siltmq_disk_free_bytes{instance="ill", directory="/data"}', values: 4x11}
      - {series: 'siltmq_disk_free_bytes{instance="well", directory="/data"}', values: 15x11}
      - {series: 'siltmq_disk_capacity_bytes{instance="ill", directory="/data"}', values: 100x11}
      - {series: 'siltmq_disk_capacity_bytes{instance="well", directory="/data"}', values: 100x11}
    alert_rule_test:
      - eval_time: 11m
        alertname: SiltmqDiskLow
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, directory: /data}
            exp_annotations:
              summary: "/data on ill has 4% free."
              description: A burst would fill it. Shorten retention, or add a disk or a tier.

  - name: a disk that is busy and slow, but not one that is busy and quick
    interval: 1m
    input_series:
      - {series: 'siltmq_disk_busy_seconds_total{instance="ill", directory="/data"}', values: 0+60x25}
      - {series: 'siltmq_disk_busy_seconds_total{instance="well", directory="/data"}', values: 0+60x25}
      - {series: 'siltmq_disk_read_seconds_total{instance="ill", directory="/data"}', values: 0x25}
      - {series: 'siltmq_disk_read_seconds_total{instance="well", directory="/data"}', values: 0x25}
      - {series: 'siltmq_disk_reads_total{instance="ill", directory="/data"}', values: 0x25}
      - {series: 'siltmq_disk_reads_total{instance="well", directory="/data"}', values: 0x25}
      - {series: 'siltmq_disk_write_seconds_total{instance="ill", directory="/data"}', values: 0+300x25}
      - {series: 'siltmq_disk_write_seconds_total{instance="well", directory="/data"}', values: 0+300x25}
      - {series: 'siltmq_disk_writes_total{instance="ill", directory="/data"}', values: 0+6000x25}
      - {series: 'siltmq_disk_writes_total{instance="well", directory="/data"}', values: 0+600000x25}
    alert_rule_test:
      - eval_time: 25m
        alertname: SiltmqDiskSaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, directory: /data}
            exp_annotations:
              summary: "The disk of /data on ill is busy and slow."
              description: Run `siltmq doctor`.

  - name: reads that keep failing, but not one that failed
    interval: 1m
    input_series:
      - {series: 'siltmq_cold_read_errors_total{instance="ill", tier="cold"}', values: 0+1x12}
      - {series: 'siltmq_cold_read_errors_total{instance="well", tier="cold"}', values: 0x9 1x2}
    alert_rule_test:
      - eval_time: 12m
        alertname: SiltmqReadsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, tier: cold}
            exp_annotations:
              summary: "Reads from the cold tier fail on ill."
              description: Its log names the file or the object.

  - name: one slow write in 10, but not one in 1,000
    interval: 1m
    input_series:
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="ill", le="0.5"}', values: 0+90x20}
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="well", le="0.5"}', values: 0+999x20}
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="ill", le="1.0"}', values: 0+100x20}
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="well", le="1.0"}', values: 0+1000x20}
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="ill", le="+Inf"}', values: 0+100x20}
      - {series: 'siltmq_produce_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: SiltmqProduceSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: "One write in 100 takes over 500 ms on ill."
              description: Run `siltmq doctor`.

  - name: one slow fsync in 10, but not one in 1,000
    interval: 1m
    input_series:
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="ill", le="0.25"}', values: 0+90x20}
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="well", le="0.25"}', values: 0+999x20}
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="ill", le="1.0"}', values: 0+100x20}
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="well", le="1.0"}', values: 0+1000x20}
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="ill", le="+Inf"}', values: 0+100x20}
      - {series: 'siltmq_fsync_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: SiltmqFsyncSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: "One fsync in 100 takes over 250 ms on ill."
              description: Every write to a `sync` topic waits for one. Run `siltmq doctor`.

  - name: a loop without rest
    interval: 1m
    input_series:
      - {series: 'siltmq_event_loop_busy_seconds_total{instance="ill"}', values: 0+58x25}
      - {series: 'siltmq_event_loop_busy_seconds_total{instance="well"}', values: 0+45x25}
    alert_rule_test:
      - eval_time: 25m
        alertname: SiltmqEventLoopSaturated
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations:
              summary: "ill uses all of the one core that serves its requests."
              description: Have producers send larger batches, or add a node.

  - name: few descriptors left
    interval: 1m
    input_series:
      - {series: 'process_open_fds{instance="ill", job="siltmq"}', values: 1000x6}
      - {series: 'process_open_fds{instance="well", job="siltmq"}', values: 500x6}
      - {series: 'process_max_fds{instance="ill", job="siltmq"}', values: 1024x6}
      - {series: 'process_max_fds{instance="well", job="siltmq"}', values: 1024x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: SiltmqOutOfDescriptors
        exp_alerts:
          - exp_labels: {severity: warning, job: siltmq, instance: ill}
            exp_annotations:
              summary: "ill is near its limit of open files."
              description: Raise LimitNOFILE, or lower max.connections.

  - name: a stuck group across a change of coordinator, but not one that catches up or lags little
    interval: 1m
    input_series:
      - {series: 'siltmq_consumer_lag_messages{instance="a", group="stuck", topic="orders"}', values: 50000x20 stale}
      - {series: 'siltmq_consumer_lag_messages{instance="b", group="stuck", topic="orders"}', values: _x21 50000x24}
      - {series: 'siltmq_consumer_lag_messages{instance="a", group="recovering", topic="orders"}', values: 900000-1000x45}
      - {series: 'siltmq_consumer_lag_messages{instance="a", group="small", topic="orders"}', values: 0+100x45}
    alert_rule_test:
      - eval_time: 45m
        alertname: SiltmqGroupFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, group: stuck, topic: orders}
            exp_annotations:
              summary: "Group stuck is 50k messages behind in orders, and not catching up."
              description: Run `siltmq doctor`, which tells a slow consumer from a slow broker.

  - name: a tenant that keeps being refused
    interval: 1m
    input_series:
      - {series: 'siltmq_tenant_refusals_total{instance="a", tenant="ill", limit="queues"}', values: 0+5x17}
      - {series: 'siltmq_tenant_refusals_total{instance="a", tenant="well", limit="queues"}', values: 0x14 9x2}
    alert_rule_test:
      - eval_time: 17m
        alertname: SiltmqTenantRefused
        exp_alerts:
          - exp_labels: {severity: warning, tenant: ill, limit: queues}
            exp_annotations:
              summary: "Tenant ill is at its limit of queues."
              description: Raise the limit, or have the tenant use less.
