unit_id: mail-item
onboarding_mode: native
artifact_source: {ref: mail_item}
callable_ref: "mail_item:run"
input_mode: json_stdin
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: true
metadata:
  runfleet:
    idempotent: true    # The provider acts once for each operation key.
    mounts: [{source: /var/tmp/provider, target: /provider, writable: true}]
