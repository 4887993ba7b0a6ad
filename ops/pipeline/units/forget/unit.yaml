unit_id: forget
onboarding_mode: native
artifact_source: {ref: forget}
callable_ref: "forget:run"
input_mode: json_stdin
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: true
metadata:
  runfleet:
    idempotent: true    # The provider acts once for each operation key.
    mounts: [{source: /var/tmp/provider, target: /provider, writable: true}]
