/* Sets the client library up for a command: services come from the settings, notices go to the log,
 * and progress goes to the bar. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "shared/settings/command.h"

/* A command that uses the blob store takes these. */
#define BLOB_SETTINGS SETTING_TENANT, SETTING_REDIS_URL, SETTING_BLOB_REDIS_URL

/* The fleet borrows the settings, as its `context`. It needs no clean-up. */
struct fleet fleet_from_flags(const struct settings *settings);
