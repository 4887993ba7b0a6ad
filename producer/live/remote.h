/* Runs one command on the fleet as if it ran here. It blocks. */
#pragma once

#include "producer/options/fleet_flags.h"
#include "producer/options/request_flags.h"
#include "producer/options/sender_flags.h"

#define REMOTE_SETTINGS                                                                            \
    SETTING_CWD, SETTING_ENV, REQUEST_FILE_SETTINGS, REQUEST_SETTINGS, SETTING_GRACE_SECONDS,      \
        SETTING_KEEP_ALIVE, SETTING_RUN_ID, SETTING_IDEMPOTENCY_KEY, SENDER_SETTINGS,              \
        BLOB_SETTINGS

/* Completes `request`, which has an `exec`, by the flags. Returns as a command does. */
int remote_run(const struct settings *settings, struct json *request, bool wants_terminal,
               struct error *err);
