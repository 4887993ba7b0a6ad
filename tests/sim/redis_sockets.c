/* Connections to Redis. Bytes keep their order in each direction, and wait while the server is out
 * of reach. As with TCP, commands that were sent still arrive after their client has hung up. */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/socket.h"
#include "tests/sim/chance.h"
#include "tests/sim/kernel.h"
#include "tests/sim/redis.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"
#include "tests/sim/wrap.h"

/* A client gives a silent server 5 s, and connects again half a second later. */
#define RECOVERY_US (6 * SECONDS)

struct connection {
    struct link link;
    struct process *process;
    struct descriptor *descriptor;
    int64_t commands_due_us, replies_due_us; /* When the last bytes in each direction arrive. */
    struct buffer received;
    bool is_reset, is_mute;
};

struct segment {
    struct connection *connection;
    struct buffer bytes;
};

static struct list connections;
static struct {
    int percent;
    int64_t until_us;
} delays, losses;

void redis_delay_replies(int percent, int64_t until_us)
{
    delays.percent = percent;
    delays.until_us = until_us;
}

void redis_lose_replies(int percent, int64_t until_us)
{
    losses.percent = percent;
    losses.until_us = until_us;
}

static void reset(struct connection *connection)
{
    connection->is_reset = true;
    link_remove(&connection->link);
    descriptor_set_readable(connection->descriptor);
}

void redis_reset_connections(const struct process *process)
{
    LIST_FOR_EACH(connection, &connections, struct connection, link)
        if (!process || connection->process == process)
            reset(connection);
}

/* Owns `bytes`. */
static void transmit(struct connection *connection, struct buffer bytes, int64_t *due_us,
                     event_handler *on_arrival)
{
    struct process *process = connection->process;
    int64_t leaves_us =
        process->redis_away_until_us > now_us() ? process->redis_away_until_us : now_us();
    int64_t arrives_us =
        leaves_us + chance_between(setup.redis_latency_us / 2, setup.redis_latency_us);
    if (now_us() < delays.until_us && chance_percent(delays.percent)) {
        int64_t delay_us = chance_scaled(10 * MILLISECONDS, 8 * SECONDS);
        arrives_us += delay_us;
        tally(TALLY_REDIS_LATE);
        trace_headline(process->name, "FAULT: a connection to Redis stalls for %d ms",
                       (int)(delay_us / MILLISECONDS));
        process_suffer(process, MISHAP_REDIS_AWAY, arrives_us + SECONDS);
    }
    if (*due_us < arrives_us)
        *due_us = arrives_us;
    struct segment *segment = NEW(struct segment);
    *segment = (struct segment){ connection, bytes };
    timeline_at(*due_us, on_arrival, segment);
}

static void on_replies(void *subject)
{
    AUTO_FREE struct segment *segment = subject;
    AUTO_BUFFER struct buffer bytes = segment->bytes;
    if (segment->connection->is_reset || segment->connection->descriptor->is_closed)
        return;
    buffer_add_slice(&segment->connection->received, buffer_slice(&bytes));
    descriptor_set_readable(segment->connection->descriptor);
}

/* Executes the command at `at`, and gives where it ends. A client sends only whole commands. */
static char *execute(char *at, struct buffer *replies)
{
    size_t count = strtoul(at + 1, &at, 10);
    AUTO_FREE struct slice *words = memory_zeroed(count, sizeof *words);
    for (size_t i = 0; i < count; i++) {
        words[i].size = strtoul(at + strlen("\r\n$"), &at, 10);
        words[i].data = at + 2;
        at += 2 + words[i].size;
        *at = '\0';
    }
    redis_execute((struct redis_command){ words, count }, replies);
    return at + 2;
}

static void lose_replies(struct connection *connection)
{
    tally(TALLY_REDIS_LOST);
    process_suffer(connection->process, MISHAP_REDIS_AWAY, now_us() + RECOVERY_US);
    connection->is_mute = true;
    if (chance_percent(70))
        reset(connection);
    trace_headline(connection->process->name,
                   "FAULT: a reply of Redis is lost, and the connection %s",
                   connection->is_reset ? "is reset" : "stays silent");
}

static void on_commands(void *subject)
{
    AUTO_FREE struct segment *segment = subject;
    AUTO_BUFFER struct buffer bytes = segment->bytes;
    struct connection *connection = segment->connection;
    if (connection->is_reset || connection->is_mute)
        return;
    AUTO_BUFFER struct buffer replies = { 0 };
    for (char *at = bytes.data; at < bytes.data + bytes.size;)
        at = execute(at, &replies);
    if (now_us() < losses.until_us && chance_percent(losses.percent))
        lose_replies(connection);
    else
        transmit(connection, buffer_take(&replies), &connection->replies_due_us, on_replies);
}

WRAP(getaddrinfo);
int WRAPPED(getaddrinfo)(const char *host, const char *port, const struct addrinfo *hints,
                         struct addrinfo **ret_targets)
{
    (void)host, (void)port, (void)hints;
    *ret_targets = NULL;
    return 0;
}

int socket_connect_any(const struct addrinfo *targets, int patience_ms)
{
    (void)targets, (void)patience_ms;
    thread_sleep(setup.redis_latency_us);
    struct process *process = current_process();
    if (now_us() < process->redis_away_until_us) {
        errno = EHOSTUNREACH;
        return -1;
    }
    struct connection *connection = NEW(struct connection);
    *connection =
        (struct connection){ .process = process, .descriptor = descriptor_new(connection) };
    list_append(&connections, &connection->link);
    return connection->descriptor->fd;
}

WRAP(send);
ssize_t WRAPPED(send)(int fd, const void *bytes, size_t size, int flags)
{
    (void)flags;
    struct connection *connection = descriptor_find(fd)->owner;
    if (connection->is_reset) {
        errno = EPIPE;
        return -1;
    }
    struct buffer copy = { 0 };
    buffer_add(&copy, bytes, size);
    transmit(connection, copy, &connection->commands_due_us, on_commands);
    return (ssize_t)size;
}

WRAP(recv);
ssize_t WRAPPED(recv)(int fd, void *ret_bytes, size_t room, int flags)
{
    (void)flags;
    struct connection *connection = descriptor_find(fd)->owner;
    size_t size = connection->received.size < room ? connection->received.size : room;
    if (size == 0) {
        errno = connection->is_reset ? ECONNRESET : EAGAIN;
        return -1;
    }
    memcpy(ret_bytes, connection->received.data, size);
    buffer_drop_front(&connection->received, size);
    connection->descriptor->is_readable = connection->is_reset || connection->received.size > 0;
    return (ssize_t)size;
}
