/* Runs one command in a sandbox, to see what a host can do. Everything here blocks. */
#pragma once

#include "worker/process/host.h"

struct trial {
    const char *const *argv; /* Ended by NULL. */
    bool has_network;

    /* trial_run() fills in the rest. */
    struct sandbox_end end;
    char output[64]; /* The start of the command's first line. */
};

/* Fails with the cause unless the command succeeds. The host must be open, without containers. */
int trial_run(struct host *host, struct trial *trial, struct error *err);
/* Fails with the cause if this host cannot run anything. */
int trial_of_sandbox(struct host *host, struct error *err);
