/* The launcher's program, which the worker carries inside itself. It is a program of its own so
 * that the processes that keep root load none of the worker's network and parser libraries.
 *
 * The worker's program reads the settings and their files, and passes them on as --NAME=VALUE:
 *
 *                  command line                         environment
 *   launcher       launcher STORE, and the settings     the content of --mount-allowlist
 *   sidecar        as it was typed, only for `ps`       the same, and the settings */
#pragma once

#include "shared/settings/command.h"
#include "worker/sandbox/backend.h"

#define SIDECAR_SETTINGS                                                                           \
    SETTING_LAUNCHER_SOCKET, SETTING_ALLOW_PEER, SETTING_STATE_DIR, SETTING_ALLOW_MOUNT,           \
        SETTING_MOUNT_ALLOWLIST, SETTING_GRANT_NETWORK, SETTING_DENY_NETWORK, SETTING_STRICTNESS,  \
        SETTING_FIRST_UID, SETTING_PYTHON, SETTING_WARM_PYTHON, SETTING_SHOW_PATH
#define FLAG_ALLOWLIST_ROOT "--allowlist-root="
#define FLAG_ALLOWLIST_BLOCKED "--allowlist-blocked="

/* Starts a worker's own launcher, as backend_start() does. */
int launcher_program_start(const struct settings *settings, const struct strings *arguments,
                           struct backend *backend, struct error *err);

/* `runfleet-worker sidecar`, which replaces the process with the launcher's program. */
extern const struct command sidecar_command;
