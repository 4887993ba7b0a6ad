unit_id: words-native
version: 1
onboarding_mode: native
artifact_source: {ref: words}
callable_ref: "words:count"           # The function count in words.py.
input_mode: json_stdin
output_mode: json_stdout
input_contract_ref: contract://text   # contracts/text.json
output_contract_ref: contract://count
side_effect: false                    # With true, a request that is sent twice starts once.
timeout_seconds: 30
