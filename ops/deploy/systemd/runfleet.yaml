# The settings of runfleet-worker.service. `man runfleet-worker` lists them all; a relative path
# starts in this folder. Passwords belong in files of their own, as everyone may read this one.

brokers: [127.0.0.1:9092]
redis_url: redis://127.0.0.1:6379

# Make it with: runfleet keygen /etc/runfleet/audit.key
audit_key: audit.key
# Each subfolder is a unit, and is trusted.
units: units

strictness: strict
# With a ceiling of timeout_seconds above 3600, raise TimeoutStopSec of the service by as much.
