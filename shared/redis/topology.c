#include "shared/redis/topology.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/redis/dial.h"

/* ROLE gives "master" and an offset, and then a host, a port and an offset for each replica. */
#define ROLE_FIRST_REPLICA 2
#define ROLE_ITEMS_EACH 3

void redis_read_replication(const char *info, struct strings *hosts)
{
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, info, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        const char *host = text_after(line, "slave") ? text_after(strchrnul(line, ':'), ":ip=")
                                                     : text_after(line, "master_host:");
        if (host)
            strings_add_owned(hosts, memory_copy(host, strcspn(host, ",\r")));
    }
}

/* An ACL may allow either question alone. */
static void ask_server(struct redis *server, struct strings *hosts)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    struct error err;
    if (redis_call(server, REDIS_WORDS("INFO", "replication"), &reply, &err) == 0)
        redis_read_replication(redis_reply_text(&reply, 0), hosts);
    else if (err.code != ERR_UNREACHABLE &&
             redis_call(server, REDIS_WORDS("ROLE"), &reply, &err) == 0 &&
             text_equal(redis_reply_text(&reply, 0), "master"))
        for (size_t i = ROLE_FIRST_REPLICA; i < reply.count; i += ROLE_ITEMS_EACH)
            strings_add(hosts, redis_reply_text(&reply, i));
}

/* Each answer is a row of names and values. A Sentinel also knows the replicas that are cut off. */
static void ask_sentinel(struct redis *sentinel, const char *master, struct strings *hosts)
{
    static const char *const questions[] = { "replicas", "sentinels" };
    for (size_t i = 0; i < ARRAY_LENGTH(questions) && redis_is_ready(sentinel); i++) {
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        struct error err;
        redis_call(sentinel, REDIS_WORDS("SENTINEL", questions[i], master), &reply, &err);
        for (size_t name = 0; name + 1 < reply.count; name += 2)
            if (text_equal(redis_reply_text(&reply, name), "ip"))
                strings_add(hosts, redis_reply_text(&reply, name + 1));
    }
}

void redis_list_servers(const struct redis_address *address, int patience_ms, struct strings *hosts)
{
    struct error err;
    for (size_t i = 0; address->master && i < address->hosts.count; i++) {
        AUTO(redis_free) struct redis *sentinel = NULL;
        if (redis_connect_sentinel(address, i, patience_ms, &sentinel, &err) == 0)
            ask_sentinel(sentinel, address->master, hosts);
    }
    /* The master needs no adding: whatever is dialled is noted in peers.h. */
    AUTO(redis_free) struct redis *server = NULL;
    if (redis_connect_within(address, patience_ms, &server, &err) == 0)
        ask_server(server, hosts);
}
