unit_id: words-command
version: 1
onboarding_mode: wrapped_command
artifact_source: {ref: ./words.sh}
run_config:
  command: [./words.sh]
input_mode: cli_args                  # {"text": "to be"} becomes: --text "to be"
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: false                    # With true, a request that is sent twice starts once.
timeout_seconds: 30
