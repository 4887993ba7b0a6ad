#include "shared/redis/connection.h"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/peers.h"
#include "shared/base/socket.h"
#include "shared/base/text.h"
#include "shared/redis/dial.h"

#define FRAMING_BYTES 16 /* Enough for a word's type, length and two line ends. */

struct redis {
    int fd;
    struct tls *tls; /* NULL without TLS. */
    char *label;
    const char *flag;
    redisReader *reader;
    struct buffer unencrypted; /* Commands, before they join `unsent`. Only with TLS. */
    struct buffer unsent;
    size_t sent;       /* Of `unsent`. */
    size_t unanswered; /* Commands whose replies nobody has taken. */
    int patience_ms;
    int64_t dialled_ms;
    bool may_be_demoted;
    bool awaits_first_reply;
    bool is_lost;
};

static int lose_to(struct redis *redis, struct tls_fault fault, struct error *err)
{
    redis->is_lost = true;
    error_record(err, ERR_UNREACHABLE, 0, "cannot reach Redis at %s: %s. ", redis->label,
                 fault.cause);
    if (fault.remedy)
        error_append(err, "%s in --%s", fault.remedy, redis->flag);
    else
        error_append(err, "Check that it runs, and --%s", redis->flag);
    /* Either mismatch looks like a server that hangs up, or says nothing. */
    if (!fault.remedy && redis->awaits_first_reply)
        error_append(err, redis->tls ? ": rediss needs a port with TLS, which may want cert_file"
                                     : ": a port with TLS needs rediss");
    return -1;
}

static int lose(struct redis *redis, const char *cause, struct error *err)
{
    return lose_to(redis, (struct tls_fault){ cause, NULL }, err);
}

static int open_socket(struct redis *redis, const char *host, const char *port, struct error *err)
{
    struct addrinfo *targets = NULL;
    int code = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &targets);
    if (code != 0)
        return lose(redis, gai_strerror(code), err);

    peers_note_all(targets);
    redis->fd = socket_connect_any(targets, redis->patience_ms);
    int cause = errno;
    freeaddrinfo(targets);
    if (redis->fd < 0)
        return lose(redis, strerrordesc_np(cause), err);
    setsockopt(redis->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return 0;
}

int redis_dial(const struct redis_address *address, const char *host, const char *port,
               int patience_ms, struct redis **ret_redis, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NEW(struct redis);
    redis->fd = -1;
    redis->label = redis_label_of(host, port);
    redis->flag = address->flag;
    redis->patience_ms = patience_ms;
    redis->dialled_ms = clock_monotonic_ms();
    redis->may_be_demoted = address->master != NULL;
    redis->reader = memory_checked(redisReaderCreate());
    if (open_socket(redis, host, port, err) < 0)
        return -1;

    redis->tls = redis_address_start_tls(address, host);
    redis->awaits_first_reply = true;
    *ret_redis = TAKE(redis);
    return 0;
}

void redis_free(struct redis *redis)
{
    if (!redis)
        return;
    fd_close(&redis->fd);
    tls_free(redis->tls);
    redisReaderFree(redis->reader);
    buffer_done(&redis->unencrypted);
    buffer_done(&redis->unsent);
    free(redis->label);
    free(redis);
}

const char *redis_label(const struct redis *redis)
{
    return redis->label;
}

int redis_fd(const struct redis *redis)
{
    return redis->fd;
}

const struct slice *redis_words(const char *const *words, struct slice *slices)
{
    for (size_t i = 0; i < REDIS_WORDS_MAX; i++)
        slices[i] = slice_of(words[i]);
    return slices;
}

static void add_header(struct buffer *out, char type, size_t count)
{
    buffer_add_char(out, type);
    buffer_add_text(out, text_of_integer((int64_t)count).text);
    buffer_add_text(out, "\r\n");
}

void redis_queue(struct redis *redis, const struct slice *command, size_t count)
{
    struct buffer *out = redis->tls ? &redis->unencrypted : &redis->unsent;
    size_t size = FRAMING_BYTES;
    for (size_t i = 0; i < count; i++)
        size += FRAMING_BYTES + command[i].size;
    buffer_reserve(out, size);

    redis->unanswered++;
    add_header(out, '*', count);
    for (size_t i = 0; i < count; i++) {
        add_header(out, '$', command[i].size);
        buffer_add_slice(out, command[i]);
        buffer_add_text(out, "\r\n");
    }
}

bool redis_has_unsent(const struct redis *redis)
{
    return redis->sent < redis->unsent.size;
}

bool redis_is_idle(const struct redis *redis)
{
    if (redis->may_be_demoted && clock_monotonic_ms() - redis->dialled_ms > REDIS_SENTINEL_TRUST_MS)
        return false;
    return redis_is_ready(redis);
}

bool redis_is_ready(const struct redis *redis)
{
    return !redis->is_lost && redis->unanswered == 0 &&
           poll(&(struct pollfd){ redis->fd, POLLIN, 0 }, 1, 0) == 0;
}

int redis_flush(struct redis *redis, struct error *err)
{
    struct tls_fault fault;
    if (redis->tls && tls_encrypt(redis->tls, &redis->unencrypted, &redis->unsent, &fault) < 0)
        return lose_to(redis, fault, err);
    while (redis_has_unsent(redis)) {
        struct slice rest = slice_from(buffer_slice(&redis->unsent), redis->sent);
        ssize_t size = send(redis->fd, rest.data, rest.size, MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : lose(redis, strerrordesc_np(errno), err);
        redis->sent += (size_t)size;
    }
    buffer_done(&redis->unsent);
    redis->sent = 0;
    return 0;
}

static void flatten(const redisReply *source, struct redis_reply *reply)
{
    if (source->type == REDIS_REPLY_ARRAY) {
        for (size_t i = 0; i < source->elements; i++)
            flatten(source->element[i], reply);
        return;
    }
    struct buffer item = { 0 };
    if (source->type == REDIS_REPLY_INTEGER)
        buffer_add_text(&item, text_of_integer(source->integer).text);
    else if (source->str)
        buffer_add(&item, source->str, source->len);
    reply->items = memory_resize(reply->items, reply->count + 1, sizeof item);
    reply->items[reply->count++] = item;
}

static int feed(struct redis *redis, struct slice bytes, struct error *err)
{
    AUTO_BUFFER struct buffer plain = { 0 };
    struct tls_fault fault;
    if (redis->tls && tls_decrypt(redis->tls, bytes, &plain, &fault) < 0)
        return lose_to(redis, fault, err);
    bytes = redis->tls ? buffer_slice(&plain) : bytes;
    redisReaderFeed(redis->reader, bytes.data, bytes.size);
    /* A handshake goes on only when we have answered. */
    return redis->tls && redis->awaits_first_reply ? redis_flush(redis, err) : 0;
}

int redis_receive(struct redis *redis, struct redis_reply *ret_reply, struct error *err)
{
    for (;;) {
        void *parsed = NULL;
        if (redisReaderGetReply(redis->reader, &parsed) != REDIS_OK)
            return lose(redis, "what answers there is not Redis", err);
        if (parsed) {
            const redisReply *source = parsed;
            *ret_reply = (struct redis_reply){ .is_error = source->type == REDIS_REPLY_ERROR };
            flatten(source, ret_reply);
            freeReplyObject(parsed);
            redis->unanswered--;
            redis->awaits_first_reply = false;
            return 1;
        }

        char chunk[64 * KIB];
        ssize_t size = recv(redis->fd, chunk, sizeof chunk, 0);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (size <= 0)
            return lose(redis, size == 0 ? "it closed the connection" : strerrordesc_np(errno),
                        err);
        if (feed(redis, (struct slice){ chunk, (size_t)size }, err) < 0)
            return -1;
    }
}

/* Refusals that tell of the server's state, and not of the command. A new connection may reach a
 * server that has taken over. */
static const struct {
    const char *code, *remedy;
} outages[] = {
    { "LOADING ", "It serves again once it has read its data" },
    { "BUSY ", "It serves again once that script has ended" },
    { "MASTERDOWN ", "It is a replica, so a failover may be under way" },
    { "READONLY ", "It is a replica; unless a failover is under way, name its primary" },
    { "NOREPLICAS ", "Connect as many replicas as its min-replicas-to-write asks for" },
    { "MISCONF ", "Make room on its disk, or see its log" },
};

int redis_explain(struct redis *redis, const struct redis_reply *refusal, struct error *err)
{
    const char *text = redis_reply_text(refusal, 0);
    for (size_t i = 0; i < ARRAY_LENGTH(outages); i++) {
        if (!text_after(text, outages[i].code))
            continue;
        redis->is_lost = true;
        return error_set(err, ERR_UNREACHABLE, "Redis at %s is out of service: %.*s. %s",
                         redis->label, (int)strcspn(text, "."), text, outages[i].remedy);
    }
    error_record(err, ERR_SYSTEM, 0, "Redis at %s refuses: %s", redis->label, text);
    const char *stop = err->message[strlen(err->message) - 1] == '.' ? "" : ".";
    if (text_after(text, "NOAUTH"))
        error_append(err, "%s Give a user and a password_file in --%s", stop, redis->flag);
    else if (text_after(text, "NOPERM") || strstr(text, "The user executing the script"))
        error_append(err, "%s Add that to the ACL of the user in --%s", stop, redis->flag);
    return -1;
}

int redis_await(struct redis *redis, struct redis_reply *ret_reply, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    int status;
    while ((status = redis_flush(redis, err)) == 0 &&
           (status = redis_receive(redis, &reply, err)) == 0) {
        struct pollfd wanted = { redis->fd, redis_has_unsent(redis) ? POLLIN | POLLOUT : POLLIN,
                                 0 };
        if (poll(&wanted, 1, redis->patience_ms) == 0)
            return lose(redis, "it does not answer", err);
    }
    if (status < 0)
        return -1;
    if (reply.is_error)
        return redis_explain(redis, &reply, err);
    if (ret_reply) {
        *ret_reply = reply;
        reply = (struct redis_reply){ 0 };
    }
    return 0;
}

int redis_call(struct redis *redis, const struct slice *command, size_t count,
               struct redis_reply *ret_reply, struct error *err)
{
    redis_queue(redis, command, count);
    return redis_await(redis, ret_reply, err);
}

int redis_await_all(struct redis *redis, size_t count, struct error *err)
{
    int status = 0;
    for (struct error later; count > 0; count--) {
        struct error *cause = status == 0 ? err : &later;
        if (redis_await(redis, NULL, cause) == 0)
            continue;
        status = -1;
        if (cause->code == ERR_UNREACHABLE) {
            err->code = ERR_UNREACHABLE;
            break;
        }
    }
    return status;
}

int64_t redis_reply_integer(const struct redis_reply *reply, size_t index)
{
    int64_t integer;
    return text_to_integer(redis_reply_text(reply, index), &integer) ? integer : 0;
}

char *redis_info_field(const struct redis_reply *reply, const char *name)
{
    AUTO_FREE char *start = string_format("\n%s:", name);
    const char *value = text_after(strstr(redis_reply_text(reply, 0), start), start);
    return value ? memory_copy(value, strcspn(value, "\r\n")) : NULL;
}

char *redis_ask_info(struct redis *redis, const char *section, const char *name)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    redis_call(redis, REDIS_WORDS("INFO", section), &reply, &(struct error){ 0 });
    return redis_info_field(&reply, name);
}

const char *redis_reply_text(const struct redis_reply *reply, size_t index)
{
    return index < reply->count ? buffer_text(&reply->items[index]) : "";
}

void redis_reply_done(struct redis_reply *reply)
{
    for (size_t i = 0; i < reply->count; i++)
        buffer_done(&reply->items[i]);
    free(reply->items);
    *reply = (struct redis_reply){ 0 };
}
