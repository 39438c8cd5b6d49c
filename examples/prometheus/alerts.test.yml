# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy site with a few direct callers
    interval: 1m
    input_series:
      - series: 'harmony_proofs_total{job="backend", outcome="attested", reason="none"}'
        values: 0+100x40
      - series: 'harmony_proofs_total{job="backend", outcome="direct", reason="missing"}'
        values: 0+2x40
      - series: 'harmony_signer_calls_total{job="bff", outcome="signed"}'
        values: 0+100x40
      - series: 'harmony_signer_calls_total{job="bff", outcome="no_key"}'
        values: 0x40
      - series: 'harmony_store_up{job="backend"}'
        values: 1x40
      - series: 'harmony_store_outages_total{job="backend"}'
        values: 0x40
      - series: 'harmony_budget_decisions_total{job="backend", budget="login", outcome="rate_limited"}'
        values: 0+50x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: a quiet night
    interval: 1m
    input_series:
      - series: 'harmony_proofs_total{job="backend", outcome="attested", reason="none"}'
        values: 500x40
      - series: 'harmony_proofs_total{job="backend", outcome="direct", reason="missing"}'
        values: 3x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: clocks drift apart
    interval: 1m
    input_series:
      - series: 'harmony_proofs_total{job="backend", outcome="attested", reason="none"}'
        values: 0+90x40
      - series: 'harmony_proofs_total{job="backend", outcome="direct", reason="expired"}'
        values: 0+10x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="VisitorProofsFallBack", job="backend"}', value: 1 }

  - name: a BFF stops sending proofs, and has no metrics
    interval: 1m
    input_series:
      - series: 'harmony_proofs_total{job="backend", outcome="attested", reason="none"}'
        values: 0+100x10 1000x40
      - series: 'harmony_proofs_total{job="backend", outcome="direct", reason="missing"}'
        values: 0x10 0+100x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - { labels: '{alertname="VisitorProofsAbsent", job="backend"}', value: 1 }
          - { labels: '{alertname="VisitorProofsFallBack", job="backend"}', value: 1 }

  - name: a BFF's policy misspells a route
    interval: 1m
    input_series:
      - series: 'harmony_signer_calls_total{job="bff", outcome="signed"}'
        values: 0+100x40
      - series: 'harmony_signer_calls_total{job="bff", outcome="no_admission"}'
        values: 0+5x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="VisitorSignerSendsNoProofs", job="bff"}', value: 1 }

  - name: a BFF has no key
    interval: 1m
    input_series:
      - series: 'harmony_signer_calls_total{job="bff", outcome="no_key"}'
        values: 0+5x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="VisitorSignerHasNoKey", job="bff"}', value: 1 }

  - name: an outage between two scrapes, and one that lasts
    interval: 1m
    input_series:
      - series: 'harmony_store_outages_total{job="bff"}'
        values: 0 0 1x40
      - series: 'harmony_store_up{job="bff"}'
        values: 1x42
      - series: 'harmony_store_outages_total{job="backend"}'
        values: 0 0 1x40
      - series: 'harmony_store_up{job="backend"}'
        values: 1 1 0x40
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="VisitorStoreWasDown", job="bff"}', value: 1 }
          - { labels: '{alertname="VisitorStoreWasDown", job="backend"}', value: 1 }
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="VisitorStoreWasDown", job="backend"}', value: 1 }

  - name: a full table and a bad reload
    interval: 1m
    input_series:
      - series: 'harmony_budget_decisions_total{job="edge", budget="login", outcome="over_capacity"}'
        values: 0+9x5
      - series: 'harmony_serve_reloads_total{job="edge", outcome="refused"}'
        values: 0 0 1x3
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="VisitorTableFull", job="edge"}', value: 1 }
          - { labels: '{alertname="VisitorPolicyRefused", job="edge"}', value: 1 }
