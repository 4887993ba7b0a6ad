/* `runfleet-worker sidecar`: the launcher on its own, so that a worker never has privilege.
 *
 *   sidecar       listens on a Unix socket, and lets in only the users of --allow-peer
 *     launcher    one for each connection, which is its descriptor 3; see launcher.h
 *
 * Grants come from the sidecar's settings. What a worker says in its HELLO only tightens them. */
#pragma once

#include "worker/sandbox/launcher/launcher.h"

/* Serves until SIGTERM, and then until its last worker has left. --allow-peer holds user ids. */
int sidecar_main(const struct launcher_options *options, struct error *err);
