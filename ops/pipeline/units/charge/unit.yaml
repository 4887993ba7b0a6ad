unit_id: charge
onboarding_mode: native
artifact_source: {ref: charge}
callable_ref: "charge:run"
input_mode: json_stdin
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: true
metadata:
  runfleet:
    idempotent: true    # The provider acts once for each operation key.
    throttle: {limit: 4, seconds: 1}
    mounts: [{source: /var/tmp/provider, target: /provider, writable: true}]
