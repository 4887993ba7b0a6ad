/* Which changes of the config need a restart. No I/O happens here. */
#pragma once

#include "worker/process/services.h"

/* Fails with ERR_USAGE, and names each setting that differs and that a reload cannot change. */
int restart_check_settings(const struct settings *before, const struct settings *after,
                           struct error *err);
/* The same for what the settings lead to: another server, another audit key, or a Kafka property
 * that is no credential. */
int restart_check_services(const struct services *before, const struct services *after,
                           struct error *err);
