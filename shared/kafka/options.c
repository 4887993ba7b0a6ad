#include "shared/kafka/options.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/encoding.h"
#include "shared/base/text.h"
#include "shared/record/topics.h"

#define PROPERTIES_BYTES_MAX MIB
#define BROKERS_PROPERTY "bootstrap.servers"
#define DELIVERY_PROPERTY "message.timeout.ms"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._"

/* Fails unless a property's name stands before the "=". What else does may be part of a password,
 * as in `sasl.password: c2VjcmV0==`, so librdkafka must not get to quote it. */
static bool add_property(struct strings *properties, struct slice line)
{
    const char *equals = memchr(line.data, '=', line.size);
    if (!equals)
        return false;
    size_t split = (size_t)(equals - line.data);
    struct slice before = text_trim((struct slice){ line.data, split });
    struct slice after = text_trim(slice_from(line, split + 1));
    AUTO_FREE char *name = memory_copy(before.data, before.size);
    AUTO_FREE char *value = memory_copy(after.data, after.size);
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return false;
    strings_set_variable(properties,
                         text_equal(name, "metadata.broker.list") ? BROKERS_PROPERTY
                         : text_equal(name, "sasl.mechanism")     ? "sasl.mechanisms"
                                                                  : name,
                         value);
    return true;
}

static int read_properties(const char *path, struct strings *properties, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (text_file_read(path, PROPERTIES_BYTES_MAX, &text, err) < 0)
        return error_wrap(err, ERR_USAGE, "-F");

    const char *at = buffer_text(&text);
    for (size_t number = 1; *at; number++) {
        size_t size = strcspn(at, "\r\n");
        struct slice line = text_trim((struct slice){ at, size });
        at += size + (text_after(at + size, "\r\n") ? 2 : at[size] != '\0');
        if (line.size == 0 || line.data[0] == '#' || line.data[0] == '!')
            continue;
        /* The line is not quoted, as it may hold a password. */
        if (!add_property(properties, line))
            return error_set(err, ERR_USAGE,
                             "%s, line %zu must be KEY=VALUE, or a comment that starts with #",
                             path, number);
    }
    return 0;
}

int kafka_options_read(const struct settings *settings, struct kafka_options *options,
                       struct error *err)
{
    /* A client's threads may be left to the end of the process, so OpenSSL must last that long. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    const char *path = settings_text(settings, SETTING_KAFKA_CONFIG);
    if (topic_check_name(settings_text(settings, SETTING_FLEET), "--fleet", err) < 0 ||
        (path && read_properties(path, &options->properties, err) < 0))
        return -1;
    const struct strings *given = settings_list(settings, SETTING_KAFKA_PROPERTY);
    for (size_t i = 0; i < given->count; i++)
        if (!add_property(&options->properties, slice_of(given->items[i])))
            return error_set(err, ERR_USAGE,
                             "a Kafka property lacks its name or its \"=\"; write KEY=VALUE");
    if (kafka_credentials_load(&options->credentials, &options->properties, err) < 0)
        return -1;

    const char *brokers = strings_variable(&options->properties, BROKERS_PROPERTY);
    if (brokers && *brokers && !settings_text(settings, SETTING_BROKERS))
        options->brokers = string_copy(brokers);
    else if (settings_require(settings, SETTING_BROKERS, err) < 0)
        return -1;
    else
        options->brokers = strings_join(settings_list(settings, SETTING_BROKERS), ",");
    return 0;
}

/* To librdkafka, 0 is no limit. */
static void limit_deliveries(struct kafka_options *options, int64_t limit_ms)
{
    AUTO_FREE char *text = string_format("%d", limit_ms > INT32_MAX ? 0 : (int)limit_ms);
    strings_set_variable(&options->properties, DELIVERY_PROPERTY, text);
}

void kafka_options_set_impatient(struct kafka_options *options)
{
    options->patience = NULL;
    limit_deliveries(options, KAFKA_PATIENCE_MS);
}

void kafka_options_done(struct kafka_options *options)
{
    free(TAKE(options->brokers));
    strings_done(&options->properties);
    kafka_credentials_done(&options->credentials);
}

int kafka_options_for_command(const struct settings *settings, struct kafka_options *options,
                              struct error *err)
{
    /* A command may read its options many times, and has one cluster. */
    static struct kafka_patience patience;
    if (kafka_options_read(settings, options, err) < 0)
        return -1;
    int64_t wished_ms = settings_integer(settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND;
    patience.limit_ms = wished_ms == 0                  ? KAFKA_NO_LIMIT
                        : wished_ms < KAFKA_PATIENCE_MS ? KAFKA_PATIENCE_MS
                                                        : wished_ms;
    options->patience = &patience;
    if (!strings_variable(&options->properties, DELIVERY_PROPERTY) &&
        !strings_variable(&options->properties, "delivery.timeout.ms"))
        limit_deliveries(options, patience.limit_ms);
    return 0;
}
