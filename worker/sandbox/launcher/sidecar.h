/* `runfleet-worker sidecar`: the launcher on its own, so that a worker never has privilege.
 *
 *   sidecar       listens on a Unix socket, and lets in only the users of --allow-peer
 *     launcher    one for each connection, which is its descriptor 3; see launcher.h
 *
 * Grants come from the sidecar's settings. What a worker says in its HELLO only tightens them. */
#pragma once

#include "shared/settings/command.h"

extern const struct command sidecar_command;
