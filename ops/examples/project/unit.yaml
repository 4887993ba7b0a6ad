unit_id: words-project
version: 1
onboarding_mode: project
artifact_source: {ref: src}
project_archive_ref: src              # A folder, a tar or a zip. Its content is the workspace.
build_config:                         # Runs once for the whole fleet.
  command: [cc, -O2, -o, words, words.c]
run_config:
  command: [./words]
input_mode: cli_args                  # {"text": "to be"} becomes: --text "to be"
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: false                    # With true, a request that is sent twice starts once.
timeout_seconds: 30
metadata:
  runfleet:
    build_limits: {timeout_seconds: 600}
