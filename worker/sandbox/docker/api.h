/* The Engine API of Docker or Podman. This is the only module that knows libcurl. Everything here
 * blocks. An engine that does not answer gives ERR_ISOLATION_UNAVAILABLE, and so does one that
 * refuses; the message then holds the engine's own. */
#pragma once

#include "shared/format/json.h"

#define API_USUAL_URL "unix:///var/run/docker.sock"
#define HTTP_NOT_FOUND 404

/* Zeroed, it is not open. */
struct api {
    char *url;
    int version; /* The minor number that both sides speak. */
    bool is_podman;
    char *usual_runtime; /* Or NULL. */
    int64_t host_bytes;  /* The memory of the engine's host. */
    bool limits_memory, limits_swap, limits_cpu, limits_processes;
};

/* Only `method` is needed. */
struct call {
    const char *method;
    const struct json *body;
    struct slice archive; /* A tar, as the body instead. */
    int64_t patience_ms;  /* Two minutes if 0. */
    /* Asked at least once a second whether to go on; if not, the call fails with ERR_CANCELLED. */
    bool (*is_wanted)(void *context);
    void *context;

    /* Results. */
    long status;         /* 0 without an answer. */
    struct json *answer; /* NULL unless it is JSON. Of a stream of lines, the last. */
};

#define AUTO_CALL DONE(call_done)
void call_done(struct call *call);

/* Asks the engine what it is and what it can enforce. Call api_done() even after a failure. */
int api_open(struct api *api, const char *url, struct error *err);
void api_done(struct api *api);

/* Fails for a status of 400 or more. What goes into the path is safe in a URL already. */
int api_call(const struct api *api, struct call *call, struct error *err, const char *path, ...)
    PRINTF_LIKE(4, 5);
/* Makes text safe in a URL. The caller frees it. */
char *api_escape(const char *text);

/* Posts to a path that answers with a container's streams. Gives a socket that does not block. */
int api_attach(const struct api *api, const char *path, const char *body, int *ret_fd,
               struct error *err);
