# Alert rules for Prometheus. They take the job's name to be afterimage.
# Every node of a cluster answers with the leader's figures, hence the aggregates.
groups:
  - name: afterimage
    rules:
      - alert: AfterimageUnreachable
        expr: max(up{job="afterimage"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No mirror answers, so nothing is archived or applied"}
      - alert: AfterimageSourceDown
        expr: max by (source) (afterimage_source_down) == 1
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} is source_down: its agent cannot reach it or log in; `afterimage status` says what to do"}
      - alert: AfterimageUnprotected
        expr: min by (source) (afterimage_sync_in_force) == 0 or max by (source) (increase(afterimage_sync_lapses_total[10m])) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} confirms commits that the mirror may lack, or has just done so"}
      - alert: AfterimageDisarmed
        expr: max by (source) (afterimage_auto_failover_armed) < max by (source) (afterimage_auto_failover_armed offset 1h)
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} has failed over or been disarmed, and will not fail over by itself"}
      - alert: AfterimageStandbyDownUnseen
        expr: max by (source, standby) (afterimage_standby_unreachable) == 1 unless on (source) max by (source) (afterimage_source_state{state="standby_down"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The standby {{ $labels.standby }} of {{ $labels.source }} cannot be reached, though another state is shown"}
      - alert: AfterimageSourceStopped
        expr: max by (source, state) (afterimage_source_state{state=~"stopped|failing_over|standby_down|waiting_for_agent|waiting_for_log"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.source }} is {{ $labels.state }}; `afterimage status` says why"}
      - alert: AfterimageLagging
        expr: max by (source, stage) (afterimage_lag_seconds{stage!="standby"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.stage }} of {{ $labels.source }} is over a minute behind"}
      - alert: AfterimageStandbyLagging
        expr: max by (source, standby) (afterimage_standby_lag_seconds) - max by (source, standby) (afterimage_standby_intended_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The standby {{ $labels.standby }} of {{ $labels.source }} is over a minute behind, beyond any delay"}
      - alert: AfterimageKeepsFailing
        expr: max by (source, stage) (increase(afterimage_errors_total[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} keeps losing its {{ $labels.stage }}"}
      - alert: AfterimageNewWarning
        expr: max by (source) (afterimage_warnings) > max by (source) (afterimage_warnings offset 1h)
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} has a new warning, such as a snapshot that failed; see `afterimage status`"}
      - alert: AfterimageGrantInForce
        expr: max by (source) (afterimage_grants) > 0
        labels: {severity: warning}
        annotations: {summary: "An operator may read the rows of {{ $labels.source }}; `afterimage user grants` says who and why"}
      - alert: AfterimageReplicaStopped
        expr: max by (source) (afterimage_replicas_refused) > 0
        labels: {severity: warning}
        annotations: {summary: "The mirror has stopped a native replica of {{ $labels.source }}; `afterimage status` says why"}
      - alert: AfterimageStandbyDiffers
        expr: max by (source, standby) (afterimage_standby_verified_differences) > 0
        labels: {severity: critical}
        annotations: {summary: "The standby {{ $labels.standby }} of {{ $labels.source }} differs; run `afterimage verify`"}
      - alert: AfterimageNotReady
        expr: min by (source) (afterimage_drill_ready or afterimage_standby_drill_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} could not fail over; see `afterimage status` and `afterimage drill --last`"}
      - alert: AfterimageDiskFilling
        expr: min(afterimage_disk_free_bytes / afterimage_disk_size_bytes) < 0.15
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The mirror's disk has under 15% free"}
      - alert: AfterimageNotSealing
        expr: max(afterimage_sealing_failed) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The mirror cannot seal all that it holds"}
      - alert: AfterimageBucketBehind
        expr: max(afterimage_bucket_behind_seconds) > 60 or max(afterimage_bucket_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The copy in the bucket is behind or failing; `afterimage status` says why"}
      - alert: AfterimageNodeUnfit
        expr: min by (node) (afterimage_node_fit) == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The node {{ $labels.node }} could not take over; see `afterimage cluster status`"}
