unit_id: words-inline
version: 1
onboarding_mode: inline
artifact_source:
  ref: main.py
  source: |
    import json, sys

    text = json.load(sys.stdin).get("text", "")
    print(json.dumps({"words": len(text.split())}))
run_config:
  command: [python3, -I, main.py]
input_mode: json_stdin
output_mode: json_stdout
input_contract_ref: contract://freeform
output_contract_ref: contract://freeform
side_effect: false                    # With true, a request that is sent twice starts once.
timeout_seconds: 30
