#include "worker/redis/server_checks.h"

#include "shared/base/text.h"

/* Gives NULL if the server will not tell. */
static char *from_config(struct redis *redis, const char *name)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    redis_call(redis, REDIS_WORDS("CONFIG", "GET", name), &reply, &(struct error){ 0 });
    return reply.count == 2 ? string_copy(redis_reply_text(&reply, 1)) : NULL;
}

int server_check_eviction(struct redis *redis, const char *label, struct error *err)
{
    AUTO_FREE char *policy = redis_ask_info(redis, "memory", "maxmemory_policy");
    if (!policy)
        policy = from_config(redis, "maxmemory-policy");
    if (!policy && redis_call(redis, REDIS_WORDS("PING"), NULL, err) < 0)
        return -1;
    if (!policy)
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s does not tell whether it evicts receipts; let its user run "
                         "INFO, or start the worker with --allow-eviction",
                         label);
    if (!text_equal(policy, "noeviction"))
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s has maxmemory-policy %.40s, so it may evict a receipt; set "
                         "that to noeviction, or start the worker with --allow-eviction",
                         label, policy);
    return 0;
}

int server_check_durability(struct redis *redis, const char *label, struct error *err)
{
    AUTO_FREE char *has_log = redis_ask_info(redis, "persistence", "aof_enabled");
    AUTO_FREE char *sync = from_config(redis, "appendfsync");
    if (text_equal(has_log, "0") || (sync && !text_equal(sync, "always")))
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s may lose the newest changes of workspaces in a crash, though "
                         "receipts would be mended; set appendonly yes and appendfsync always",
                         label);
    return has_log && sync;
}
