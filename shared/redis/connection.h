/* A pipelined connection to Redis. The socket is ours, and hiredis only reads the replies. One
 * thread at a time uses it. After ERR_UNREACHABLE it is good for nothing but redis_free(). */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/redis/address.h"

/* How long a call waits for a silent server before it drops the connection. */
#define REDIS_PATIENCE_MS 5000
/* How long a server is taken for the master before the Sentinels are asked again. */
#define REDIS_SENTINEL_TRUST_MS 1000

struct redis;

/* A reply, flattened: a single value counts as one item, integers are text, and nil is empty. */
struct redis_reply {
    bool is_error;
    struct buffer *items;
    size_t count;
};

/* An array of slices and its length, as the functions below take a command. */
#define REDIS_COMMAND(...)                                                                         \
    (const struct slice[]){ __VA_ARGS__ },                                                         \
        sizeof((const struct slice[]){ __VA_ARGS__ }) / sizeof(struct slice)

/* The same, of up to REDIS_WORDS_MAX strings. */
#define REDIS_WORDS(...)                                                                           \
    redis_words((const char *const[REDIS_WORDS_MAX]){ __VA_ARGS__ },                               \
                (struct slice[REDIS_WORDS_MAX]){ 0 }),                                             \
        sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(const char *)
#define REDIS_WORDS_MAX 13
const struct slice *redis_words(const char *const *words, struct slice *slices);

/* Blocks: finds the server, connects, logs in and selects the database. */
int redis_connect(const struct redis_address *address, struct redis **ret_redis, struct error *err);
/* Connects with a timeout of `patience_ms`, only to see whether that works. */
int redis_probe(const struct redis_address *address, int patience_ms, struct error *err);
/* Asks the Sentinels of an address where its master is now. The caller frees that HOST:PORT. */
int redis_locate_master(const struct redis_address *address, char **ret_label, struct error *err);
void redis_free(struct redis *redis);
DEFINE_AUTO(struct redis *, redis_free)

/* These never block. redis_receive() returns 1 with a reply, or 0 if none has come. */
const char *redis_label(const struct redis *redis); /* HOST:PORT. */
int redis_fd(const struct redis *redis);
void redis_queue(struct redis *redis, const struct slice *command, size_t count);
int redis_flush(struct redis *redis, struct error *err);
/* Whether the last flush has left something for when the socket has room. */
bool redis_has_unsent(const struct redis *redis);
/* Whether it is fit for another command: it has not failed, no reply is left over from an earlier
 * one, and the server has not hung up. */
bool redis_is_ready(const struct redis *redis);
/* The same, and a Sentinel named it the master within REDIS_SENTINEL_TRUST_MS, if there is one. */
bool redis_is_idle(const struct redis *redis);
int redis_receive(struct redis *redis, struct redis_reply *ret_reply, struct error *err);
/* Fails with what an error reply means, and its remedy if there is one. */
int redis_explain(struct redis *redis, const struct redis_reply *refusal, struct error *err);

/* These block, and take an error reply for ERR_SYSTEM. `ret_reply` may be NULL. */
int redis_await(struct redis *redis, struct redis_reply *ret_reply, struct error *err);
int redis_call(struct redis *redis, const struct slice *command, size_t count,
               struct redis_reply *ret_reply, struct error *err);

/* Takes `count` replies, and fails with the first error among them. */
int redis_await_all(struct redis *redis, size_t count, struct error *err);

/* "" and 0 past the end. */
const char *redis_reply_text(const struct redis_reply *reply, size_t index);
int64_t redis_reply_integer(const struct redis_reply *reply, size_t index);
/* A field of the reply to INFO, for the caller to free, or NULL. */
char *redis_info_field(const struct redis_reply *reply, const char *name);
/* Blocks. Asks for one field of INFO. Gives NULL if the server will not tell. */
char *redis_ask_info(struct redis *redis, const char *section, const char *name);
void redis_reply_done(struct redis_reply *reply);
