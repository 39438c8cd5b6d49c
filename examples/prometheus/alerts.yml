# Alerts for Prometheus. List this file under `rule_files`.
groups:
  - name: harmony-visitor
    rules:
      # If the backend also serves many direct callers, add reason!="missing" to the first selector.
      - alert: VisitorProofsFallBack
        expr: |
          sum by (job) (rate(harmony_proofs_total{outcome="direct"}[5m]))
            / sum by (job) (rate(harmony_proofs_total[5m])) > 0.05
        for: 10m
        annotations:
          summary: Visitors share the BFF's budget. The reason label says why.

      # This needs no series from the BFF, which may be the very thing that is broken.
      - alert: VisitorProofsAbsent
        expr: |
          sum by (job) (rate(harmony_proofs_total{reason="missing"}[15m])) > 0
            unless sum by (job) (rate(harmony_proofs_total{outcome="attested"}[15m])) > 0
        for: 15m
        annotations:
          summary: Limited routes are being called, and no call has a good proof.

      - alert: VisitorSignerSendsNoProofs
        expr: sum by (job, outcome) (rate(harmony_signer_calls_total{outcome!="signed"}[5m])) > 0
        for: 10m
        annotations:
          summary: A BFF calls attested routes without a proof. The outcome label says why.

      - alert: VisitorSignerHasNoKey
        expr: sum by (job) (rate(harmony_signer_calls_total{outcome="no_key"}[5m])) > 0
        annotations:
          summary: A BFF has no key.

      - alert: VisitorStoreWasDown
        expr: |
          sum by (job) (increase(harmony_store_outages_total[10m])) > 0
            or min by (job) (harmony_store_up) == 0
        annotations:
          summary: Replicas count alone, or refuse, while the shared store is down.

      - alert: VisitorTableFull
        expr: sum by (job, budget) (rate(harmony_budget_decisions_total{outcome="over_capacity"}[5m])) > 0
        annotations:
          summary: New callers are refused for want of a counter.

      - alert: VisitorPolicyRefused
        expr: sum by (job) (increase(harmony_serve_reloads_total{outcome="refused"}[10m])) > 0
        annotations:
          summary: A reload was refused, so the file is not the policy in force. The log says why.
