/* The guest's end of the tunnel: forwards messages and streams between the helper and init. */
#pragma once

/* A thread's function. Its argument points to the other end of init's socket, on which it hangs up
 * when the helper does; init then ends the run and the process. */
void *forwarder_main(void *socket_fd);
