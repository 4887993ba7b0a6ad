/* The launcher's program, which the worker carries inside itself. It is a program of its own so
 * that the processes that keep root load none of the worker's network and parser libraries.
 *
 * Each command below reads its settings and their files, and then replaces the process with the
 * launcher's program. The command line stays as it was, only for `ps`. The values go in the new
 * environment, each as --NAME=VALUE. */
#pragma once

#include "shared/settings/command.h"

#define LAUNCHER_SETTINGS                                                                          \
    SETTING_ALLOW_MOUNT, SETTING_MOUNT_ALLOWLIST, SETTING_GRANT_NETWORK, SETTING_DENY_NETWORK,     \
        SETTING_STRICTNESS, SETTING_FIRST_UID, SETTING_PYTHON, SETTING_WARM_PYTHON,                \
        SETTING_SHOW_PATH
/* The environment also holds the content of --mount-allowlist, and the folder of a worker's store.
 */
#define FLAG_STORE "--store="
#define FLAG_ALLOWLIST_ROOT "--allowlist-root="
#define FLAG_ALLOWLIST_BLOCKED "--allowlist-blocked="

/* Gives the descriptor of a sealed copy of the program, or -1 with errno. */
int launcher_program_open(void);

/* The first is hidden, and only a worker starts it. */
extern const struct command launcher_command, sidecar_command;
