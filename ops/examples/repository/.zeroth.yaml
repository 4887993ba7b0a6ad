schema_version: 1
scripts:
  words:
    entry: words.py
    runtime: python3
    resources: {memory_mb: 256, timeout_seconds: 30}
    smoke: {stdout_contains: '"words": 0'}   # Publishing runs it once, on the input {}.
