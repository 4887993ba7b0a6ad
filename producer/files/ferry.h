/* The blob store as a command uses it: reached only once it is needed, and with a progress bar.
 * Everything here blocks. */
#pragma once

#include "producer/io/outlet.h"
#include "producer/io/progress.h"
#include "shared/store/blob_store.h"

#define FERRY_SETTINGS SETTING_TENANT, SETTING_REDIS_URL, SETTING_BLOB_REDIS_URL

struct ferry {
    const struct settings *settings;
    const char *tenant;
    struct token scope;
    struct blob_store blob_store; /* After ferry_reach(). */
    struct progress progress;
    const char *verb;
    size_t moved_bytes, total_bytes;
};

#define AUTO_FERRY DONE(ferry_done)

/* It borrows both. */
struct ferry ferry_new(const struct settings *settings, const char *tenant);
void ferry_done(struct ferry *ferry);

/* Whether the settings say where it is. */
bool ferry_is_named(const struct ferry *ferry);
/* Whether it is there, too. This takes a second at most. */
bool ferry_answers(const struct ferry *ferry);
/* Connects, unless it has a sound connection. */
int ferry_reach(struct ferry *ferry, struct error *err);
/* A result's blobs are those of the tenant that it names, whatever --tenant says. */
void ferry_follow_result(struct ferry *ferry, const struct json *result);

/* Sends those that Redis lacks. */
int ferry_put(struct ferry *ferry, const struct blob_store_item *items, size_t count,
              struct error *err);
int ferry_put_bytes(struct ferry *ferry, struct slice bytes, struct digest *ret_digest,
                    struct error *err);

int ferry_get(struct ferry *ferry, const struct blob_store_item *items, size_t count,
              blob_store_receiver *receive, void *context, struct error *err);
/* Finds the blob that `digest`, which may be any text or NULL, names. */
int ferry_find(struct ferry *ferry, const char *digest, struct blob_store_item *ret_item,
               struct error *err);
/* Writes all of a blob but its first `skipped` bytes. */
int ferry_pour(struct ferry *ferry, const struct blob_store_item *item, size_t skipped,
               struct outlet *outlet, struct error *err);
