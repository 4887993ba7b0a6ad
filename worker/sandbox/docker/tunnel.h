/* The helper's end of a container's streams. Whatever comes out of it may have been forged by the
 * run. Every error is ERR_SYSTEM. */
#pragma once

#include <poll.h>

#include "worker/sandbox/docker/frame.h"
#include "worker/sandbox/protocol.h"

struct tunnel {
    int fd;                  /* From api_attach(), or -1. */
    struct buffer wrapped;   /* As the engine sends it. */
    struct buffer incoming;  /* The guest's frames. */
    struct buffer outgoing;  /* Add frames here. */
    struct buffer complaint; /* The start of the container's own standard error. */
};

#define TUNNEL_NONE ((struct tunnel){ .fd = -1 })

/* tunnel_watch() gives what to poll for, and tunnel_pump() acts on the result. Neither blocks. */
struct pollfd tunnel_watch(const struct tunnel *tunnel, bool wants_more);
int tunnel_pump(struct tunnel *tunnel, const struct pollfd *event, struct error *err);

/* Blocks until the next frame, which must be of that type, and gives its content. */
int tunnel_await(struct tunnel *tunnel, enum frame_type type, int64_t patience_ms,
                 struct buffer *ret_content, struct error *err);

/* Adds a frame whose content is a message of protocol.h. */
int tunnel_add_message(struct tunnel *tunnel, enum frame_type type, const struct message *message,
                       struct error *err);

/* Tells the guest to end, if that can be done at once, and hangs up. */
void tunnel_close(struct tunnel *tunnel);

/* Fails with ERR_SYSTEM, for what a guest would never send. */
int tunnel_fail_as_forged(struct error *err);
