# A fault of a model gives one alert, however many replicas serve it.
groups:
  # The monitor has already asked for two windows or one clear one, so these fire at once. Looking
  # five minutes back carries them over a restart of the monitor.
  - name: weald-models
    rules:
      - alert: WealdDrift
        expr: max by (model) (max_over_time(weald_drift_alarm[5m])) == 1
        labels: {severity: warning}
        annotations:
          summary: >-
            The inputs of {{ $labels.model }} have drifted
            {{- range printf "max by (feature) (weald_drift_blame_info{model=%q})" $labels.model | query }},
            above all {{ .Labels.feature }}{{ end }}.
          description: Compare the distributions on the dashboard, and check where the feature comes from.
      - alert: WealdModelDegraded
        expr: max by (model) (max_over_time(weald_loss_alarm[5m])) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.model }} does worse on true outcomes
            {{- range printf "max by (feature) (weald_loss_blame_info{model=%q})" $labels.model | query }},
            and {{ .Labels.feature }} has begun to hurt{{ end }}.
          description: Check how the feature and the outcomes are recorded, or train the model again.

  - name: weald-rollouts
    rules:
      - alert: WealdVersionHeld
        expr: max by (model, version) (weald_model_held) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Version {{ $labels.version }} of {{ $labels.model }} takes no traffic.
          description: Its features or classes differ from the live one's. Promote it or remove it.
      - alert: WealdFileRefused
        expr: max by (model) (weald_model_refused_files) > 0
        for: 5m  # a file that is still being copied is refused too
        labels: {severity: warning}
        annotations:
          summary: A file of {{ $labels.model }} cannot be loaded.
          description: The last good version, if there is one, is serving. The log names the file.
      - alert: WealdFilesMissing
        expr: max by (model) (weald_model_files_missing) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is served from files that are gone."
          description: Restore them before --absence-seconds have passed.
      - alert: WealdRegistryDown
        expr: count(weald_registry_up == 0) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of the servers cannot read the registry."
          description: They serve from memory, and would not come back from a restart.
      - alert: WealdReplicasDisagree
        expr: count by (model) (count by (model, version) (weald_model_role{role="live"})) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replicas differ on the live version of {{ $labels.model }}.
          description: Check that they see the same registry.

  - name: weald-service
    rules:
      - alert: WealdDown
        expr: count(up{job=~".*weald.*"} == 0) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of Weald's processes cannot be scraped."
      - alert: WealdOverloaded
        expr: sum by (lane) (rate(weald_overloaded_calls_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.lane }} queue is refusing calls.
          description: Add workers or replicas.
      - alert: WealdInternalErrors
        # A series begins at its first error, which increase() would miss.
        expr: >-
          count by (model) (
            increase(weald_errors_total{code="INTERNAL"}[15m]) > 0
            or (weald_errors_total{code="INTERNAL"} unless weald_errors_total offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Weald has failed on calls to {{ $labels.model }}.
          description: The log says where.
      - alert: WealdWorkersDying
        expr: sum(increase(weald_worker_deaths_total[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying.
          description: They are replaced. Look for a lack of memory.
      - alert: WealdMonitorUnreachable
        expr: count(weald_monitor_up == 0) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the servers cannot reach the monitor."
          description: Scoring goes on. Drift is not judged, and outcomes are refused.
      - alert: WealdHistoryNotSaved
        expr: min(weald_history_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The monitor cannot save its history.
          description: Scoring and drift alarms go on, and outcomes are refused. Check the disk of --state.
      - alert: WealdOutcomesLost
        expr: >-
          max by (model) (weald_lost_outcomes_total)
          > (max by (model) (weald_lost_outcomes_total offset 1h) or max by (model) (weald_lost_outcomes_total) * 0)
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} outcomes of {{ $labels.model }} have been lost in restarts of the monitor."
          description: They were too few to be saved. Their calls may be sent again with the same ids.
