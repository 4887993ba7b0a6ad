/* The runs that a worker is working on, as it shows them in Redis: {"schema", "worker", "runs",
 * "holds"}. A run that is held names its `hold`, of which "holds" has the cause. A sorted set holds
 * the keys of these lists. */
#pragma once

#define PRESENCE_SCHEMA "runfleet.live/1"
#define PRESENCE_DISK_HOLD "the disk" /* No topic has a space in its name. */
/* A change shows within the interval. A dead worker's list expires after the lifetime. */
#define PRESENCE_INTERVAL_MS 250
#define PRESENCE_LIFETIME_MS 5000
#define PRESENCE_RUNS_MAX 4096
