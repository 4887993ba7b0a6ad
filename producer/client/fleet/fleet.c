#include "producer/client/fleet/fleet.h"

struct topic_name fleet_topic(const struct fleet *fleet, enum topic topic)
{
    return topic_name(fleet->name, topic);
}

int fleet_connect_redis(const struct fleet *fleet, enum redis_role role, struct redis **ret_redis,
                        struct error *err)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    if (fleet->read_redis_address(fleet, role, &address, err) < 0)
        return -1;
    return redis_connect(&address, ret_redis, err);
}

void fleet_notice(const struct fleet *fleet, enum notice_level level, const char *format, ...)
{
    if (!fleet->on_notice)
        return;
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);
    fleet->on_notice(fleet, level, message);
}
