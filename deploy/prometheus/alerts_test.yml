# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a model's alerts name the feature, and outlast a restart of the monitor
    interval: 1m
    input_series:
      - {series: 'weald_drift_alarm{model="risk", instance="old"}', values: 0 1 1 stale}
      - {series: 'weald_drift_alarm{model="risk", instance="new"}', values: _x5 1 1 0x9}
      - {series: 'weald_drift_alarm{model="stay", instance="new"}', values: 0x15}
      - {series: 'weald_drift_blame_info{model="risk", feature="<age>"}', values: _ 1x6}
      - {series: 'weald_loss_alarm{model="risk"}', values: 0 1}
      - {series: 'weald_loss_alarm{model="stay"}', values: 0 1}
      - {series: 'weald_loss_blame_info{model="stay", feature="room"}', values: _ 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: WealdDrift}
      - &drifted
        eval_time: 1m
        alertname: WealdDrift
        exp_alerts:
          - exp_labels: {model: risk, severity: warning}
            exp_annotations:
              summary: The inputs of risk have drifted, above all <age>.
              description: Compare the distributions on the dashboard, and check where the feature comes from.
      - {<<: *drifted, eval_time: 4m}
      - {<<: *drifted, eval_time: 6m}
      - {eval_time: 13m, alertname: WealdDrift}
      - eval_time: 1m
        alertname: WealdModelDegraded
        exp_alerts:
          - exp_labels: {model: risk, severity: critical}
            exp_annotations:
              summary: risk does worse on true outcomes.
              description: &cure Check how the feature and the outcomes are recorded, or train the model again.
          - exp_labels: {model: stay, severity: critical}
            exp_annotations:
              summary: stay does worse on true outcomes, and room has begun to hurt.
              description: *cure

  - name: a lasting fault gives one alert for all replicas, and a passing one gives none
    interval: 1m
    input_series:
      - {series: 'weald_model_held{model="risk", version="4", instance="a"}', values: 1x20}
      - {series: 'weald_model_held{model="risk", version="4", instance="b"}', values: 1x20}
      - {series: 'weald_model_refused_files{model="risk", instance="a"}', values: 1x20}
      - {series: 'weald_model_refused_files{model="risk", instance="b"}', values: 1x20}
      - {series: 'weald_model_refused_files{model="copying", instance="a"}', values: 0x16 1x3}
      - {series: 'weald_model_files_missing{model="risk", instance="a"}', values: 1x20}
      - {series: 'weald_model_files_missing{model="risk", instance="b"}', values: 0x20}
      - {series: 'weald_model_role{model="risk", version="2", role="live", instance="a"}', values: 1x20}
      - {series: 'weald_model_role{model="risk", version="3", role="live", instance="b"}', values: 1x20}
      - {series: 'weald_model_role{model="stay", version="1", role="live", instance="a"}', values: 1x20}
      - {series: 'weald_model_role{model="stay", version="1", role="live", instance="b"}', values: 1x20}
      - {series: 'weald_model_role{model="stay", version="2", role="canary", instance="b"}', values: 1x20}
      - {series: 'weald_registry_up{instance="a"}', values: 0x20}
      - {series: 'weald_registry_up{instance="b"}', values: 1x20}
      - {series: 'weald_monitor_up{instance="a"}', values: 0x20}
      - {series: 'weald_monitor_up{instance="b"}', values: 0x20}
      - {series: 'weald_history_up', values: 0x20}
      - {series: 'up{job="weald", instance="c"}', values: 0x20}
      - {series: 'weald_overloaded_calls_total{lane="scoring", instance="a"}', values: 0+9x20}
      - {series: 'weald_overloaded_calls_total{lane="scoring", instance="b"}', values: 0+9x20}
      - {series: 'weald_overloaded_calls_total{lane="analysis", instance="a"}', values: 0x17 9x3}
      - {series: 'weald_errors_total{model="risk", code="INTERNAL", instance="a"}', values: _x18 1x2}
      - {series: 'weald_errors_total{model="long ago", code="INTERNAL", instance="a"}', values: 1x20}
      - {series: 'weald_errors_total{model="stay", code="INVALID_ARGUMENT"}', values: 0+9x20}
      - {series: 'weald_worker_deaths_total{instance="a"}', values: 0x5 1x5 2x5 3x5}
      - {series: 'weald_lost_outcomes_total{model="risk"}', values: 0x10 12x80}
      - {series: 'weald_lost_outcomes_total{model="stay"}', values: 0x90}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WealdVersionHeld", model="risk"}', value: 1}
          - {labels: '{alertname="WealdFileRefused", model="risk"}', value: 1}
          - {labels: '{alertname="WealdFilesMissing", model="risk"}', value: 1}
          - {labels: '{alertname="WealdReplicasDisagree", model="risk"}', value: 1}
          - {labels: '{alertname="WealdInternalErrors", model="risk"}', value: 1}
          - {labels: '{alertname="WealdOutcomesLost", model="risk"}', value: 1}
          - {labels: '{alertname="WealdRegistryDown"}', value: 1}
          - {labels: '{alertname="WealdMonitorUnreachable"}', value: 1}
          - {labels: '{alertname="WealdHistoryNotSaved"}', value: 1}
          - {labels: '{alertname="WealdDown"}', value: 1}
          - {labels: '{alertname="WealdOverloaded"}', value: 1}
          - {labels: '{alertname="WealdWorkersDying"}', value: 1}
      - {expr: ALERTS, eval_time: 85m}
