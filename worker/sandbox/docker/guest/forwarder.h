/* The guest's end of the tunnel: forwards messages and streams between the helper and init. */
#pragma once

#include "worker/sandbox/guest/guest.h"

/* A thread's function. Its argument points to the other end of init's socket, on which it hangs up
 * when the helper does; init then ends the run and the process. */
void *forwarder_main(void *socket_fd);

/* For the guest of a plan that has joined a container, which has no init of its own: each step gets
 * a supervisor instead. Returns when the helper hangs up, or a supervisor dies. */
void forwarder_join(struct init *init);
