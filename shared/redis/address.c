#include "shared/redis/address.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

static char *unescape(const char *start, const char *end)
{
    struct buffer text = { 0 };
    for (; start < end; start++) {
        if (*start == '%' && end - start > 2 && isxdigit((unsigned char)start[1]) &&
            isxdigit((unsigned char)start[2])) {
            buffer_add_char(&text, (char)strtol((char[]){ start[1], start[2], 0 }, NULL, 16));
            start += 2;
        } else {
            buffer_add_char(&text, *start);
        }
    }
    return text.size > 0 ? buffer_take_text(&text) : NULL;
}

static bool is_number(const char *text, int64_t least, int64_t most)
{
    int64_t value;
    return text_to_integer(text, &value) && value >= least && value <= most;
}

static int refuse(struct error *err, const char *cause)
{
    return error_set(err, ERR_USAGE,
                     "the Redis URL %s; write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]",
                     cause);
}

int redis_address_parse(const char *url, struct redis_address *address, struct error *err)
{
    if (text_after(url, "rediss://"))
        return refuse(err, "asks for TLS, which this release does not support");
    const char *rest = text_after(url, "redis://");
    if (!rest)
        return refuse(err, "does not start with redis://");

    const char *at = strrchr(rest, '@');
    if (at) {
        const char *colon = memchr(rest, ':', (size_t)(at - rest));
        address->user = colon ? unescape(rest, colon) : NULL;
        address->password = unescape(colon ? colon + 1 : rest, at);
        rest = at + 1;
    }

    bool bracketed = *rest == '[';
    size_t size = strcspn(rest + bracketed, bracketed ? "]" : ":/");
    address->host = memory_copy(rest + bracketed, size);
    rest += bracketed + size;
    if (size == 0 || (bracketed && *rest++ != ']'))
        return refuse(err, "has no host");

    size = strcspn(rest, "/");
    address->port = *rest == ':' ? memory_copy(rest + 1, size - 1) : string_copy("6379");
    if ((size > 0 && *rest != ':') || !is_number(address->port, 1, UINT16_MAX))
        return refuse(err, "has a port that is not a number from 1 to 65535");
    rest += size;
    address->database = rest[0] && rest[1] ? string_copy(rest + 1) : NULL;
    if (address->database && !is_number(address->database, 0, INT32_MAX))
        return refuse(err, "has a database that is not a number");

    address->label = bracketed ? string_format("[%s]:%s", address->host, address->port)
                               : string_format("%s:%s", address->host, address->port);
    return 0;
}

int redis_address_read(const struct settings *settings, enum setting_id id,
                       struct redis_address *address, struct error *err)
{
    if (!settings_text(settings, id))
        id = SETTING_REDIS_URL;
    address->flag = setting_table[id].name;
    if (settings_require(settings, id, err) < 0)
        return -1;
    if (redis_address_parse(settings_text(settings, id), address, err) < 0)
        return error_wrap(err, ERR_USAGE, "--%s", setting_table[id].name);
    return 0;
}

void redis_address_done(struct redis_address *address)
{
    free(address->host);
    free(address->port);
    free(address->user);
    free(address->password);
    free(address->database);
    free(address->label);
    *address = (struct redis_address){ 0 };
}
