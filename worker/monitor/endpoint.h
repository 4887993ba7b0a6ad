/* A small HTTP server for scrapers and probes. It runs on the loop's thread, so any answer shows
 * that the loop is turning. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/loop/loop.h"

#define ENDPOINT_CONNECTIONS_MAX 64
#define ENDPOINT_PATIENCE_SECONDS 10

struct endpoint;

struct page {
    unsigned status;
    const char *content_type;
    struct buffer body;
};

/* Answers a GET or a HEAD. The page starts as an empty text with the status 200. */
typedef void endpoint_handler(const char *path, void *context, struct page *page);

/* `address` is HOST:PORT or [HOST]:PORT; port 0 takes a free one. Fails with ERR_USAGE. */
int endpoint_open(struct loop *loop, const char *address, endpoint_handler *handler, void *context,
                  struct endpoint **ret_endpoint, struct error *err);
/* Accepts NULL. */
void endpoint_free(struct endpoint *endpoint);
