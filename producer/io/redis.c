#include "producer/io/redis.h"

int redis_reach(const struct settings *settings, enum setting_id id, struct redis **ret_redis,
                struct error *err)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    if (redis_address_read(settings, id, &address, err) < 0)
        return -1;
    return redis_connect(&address, ret_redis, err);
}
