/* How a worker is doing, as it shows that in Redis for `runfleet top`; schemas/pulse.schema.json
 * has the fields. A sorted set holds the keys of these records. */
#pragma once

#define PULSE_SCHEMA "runfleet.pulse/1"
#define PULSE_INTERVAL_MS 2000
/* A dead worker's record expires after this. */
#define PULSE_LIFETIME_MS 7000
