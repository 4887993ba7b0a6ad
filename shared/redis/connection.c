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
#include "shared/base/text.h"

struct redis {
    int fd;
    char *label;
    const char *flag;
    redisReader *reader;
    struct buffer unsent;
    size_t sent;       /* Of `unsent`. */
    size_t unanswered; /* Commands whose replies nobody has taken. */
    int patience_ms;
    bool is_lost;
};

static int lose(struct redis *redis, const char *cause, struct error *err)
{
    redis->is_lost = true;
    return error_set(err, ERR_UNREACHABLE,
                     "cannot reach Redis at %s: %s. Check that it runs, and --%s", redis->label,
                     cause, redis->flag);
}

static int connect_before(const struct addrinfo *target, int64_t deadline_ms)
{
    AUTO_CLOSE int fd = socket(target->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, target->ai_addr, target->ai_addrlen) < 0 && errno != EINPROGRESS))
        return -1;

    int64_t left_ms = deadline_ms - clock_monotonic_ms();
    int cause = ETIMEDOUT;
    if (poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, left_ms > 0 ? (int)left_ms : 0) > 0)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    errno = cause;
    return cause == 0 ? fd_take(&fd) : -1;
}

static int dial(struct redis *redis, const struct redis_address *address, struct error *err)
{
    struct addrinfo *targets = NULL;
    int code = getaddrinfo(address->host, address->port,
                           &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &targets);
    if (code != 0)
        return lose(redis, gai_strerror(code), err);

    int64_t deadline_ms = clock_monotonic_ms() + redis->patience_ms;
    for (const struct addrinfo *target = targets; target && redis->fd < 0; target = target->ai_next)
        redis->fd = connect_before(target, deadline_ms);
    int cause = errno;
    freeaddrinfo(targets);
    return redis->fd < 0 ? lose(redis, strerrordesc_np(cause), err) : 0;
}

static int greet(struct redis *redis, const struct redis_address *address, struct error *err)
{
    size_t replies = 1;
    if (address->password) {
        replies++;
        const char *user = address->user ? address->user : "default";
        redis_queue(redis, REDIS_WORDS("AUTH", user, address->password));
    }
    if (address->database) {
        replies++;
        redis_queue(redis, REDIS_WORDS("SELECT", address->database));
    }
    redis_queue(redis, REDIS_WORDS("PING"));

    if (redis_await_all(redis, replies, err) == 0)
        return 0;
    err->code = ERR_UNREACHABLE;
    return -1;
}

static int connect_within(const struct redis_address *address, int patience_ms,
                          struct redis **ret_redis, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NEW(struct redis);
    redis->fd = -1;
    redis->label = string_copy(address->label);
    redis->flag = address->flag ? address->flag : setting_table[SETTING_REDIS_URL].name;
    redis->patience_ms = patience_ms;
    redis->reader = memory_checked(redisReaderCreate());
    if (dial(redis, address, err) < 0 || greet(redis, address, err) < 0)
        return -1;
    *ret_redis = TAKE(redis);
    return 0;
}

int redis_connect(const struct redis_address *address, struct redis **ret_redis, struct error *err)
{
    return connect_within(address, REDIS_PATIENCE_MS, ret_redis, err);
}

int redis_probe(const struct redis_address *address, int patience_ms, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    return connect_within(address, patience_ms, &redis, err);
}

void redis_free(struct redis *redis)
{
    if (!redis)
        return;
    fd_close(&redis->fd);
    redisReaderFree(redis->reader);
    buffer_done(&redis->unsent);
    free(redis->label);
    free(redis);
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

void redis_queue(struct redis *redis, const struct slice *command, size_t count)
{
    redis->unanswered++;
    buffer_printf(&redis->unsent, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&redis->unsent, "$%zu\r\n", command[i].size);
        buffer_add_slice(&redis->unsent, command[i]);
        buffer_add_text(&redis->unsent, "\r\n");
    }
}

bool redis_has_unsent(const struct redis *redis)
{
    return redis->sent < redis->unsent.size;
}

bool redis_is_idle(const struct redis *redis)
{
    return !redis->is_lost && redis->unanswered == 0 &&
           poll(&(struct pollfd){ redis->fd, POLLIN, 0 }, 1, 0) == 0;
}

int redis_flush(struct redis *redis, struct error *err)
{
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
        buffer_printf(&item, "%lld", source->integer);
    else if (source->str)
        buffer_add(&item, source->str, source->len);
    reply->items = memory_resize(reply->items, reply->count + 1, sizeof item);
    reply->items[reply->count++] = item;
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
            return 1;
        }

        char chunk[64 * KIB];
        ssize_t size = recv(redis->fd, chunk, sizeof chunk, 0);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (size <= 0)
            return lose(redis, size == 0 ? "it closed the connection" : strerrordesc_np(errno),
                        err);
        redisReaderFeed(redis->reader, chunk, (size_t)size);
    }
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
        return error_set(err, ERR_SYSTEM, "Redis at %s refuses: %s", redis->label,
                         redis_reply_text(&reply, 0));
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
