#include "shared/kafka/rotation.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/client.h"

/* As kafka_credentials_load() leaves them. */
static const char *const rotatable[] = {
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.key.password",
    "ssl.crl.location",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.keystore.location",
    "ssl.keystore.password",
    NULL,
};

struct kafka_login {
    struct client client;
    char *user, *password; /* NULL without them. */
};

/* Fails for a property of `these` that `others` does not have with the same value. */
static int check_properties(const struct strings *these, const struct strings *others,
                            struct error *err)
{
    for (size_t i = 0; i < these->count; i++) {
        AUTO_FREE char *name = memory_copy(these->items[i], strcspn(these->items[i], "="));
        if (text_choice(name, rotatable) < 0 && !strings_contain(others, these->items[i]))
            return error_set(err, ERR_USAGE, "the Kafka property %s changes only with a restart",
                             name);
    }
    return 0;
}

int kafka_check_rotation(const struct kafka_options *before, const struct kafka_options *after,
                         struct error *err)
{
    if (check_properties(&before->properties, &after->properties, err) < 0)
        return -1;
    return check_properties(&after->properties, &before->properties, err);
}

DEFINE_AUTO(struct kafka_login *, kafka_login_free)

int kafka_login_try(const struct kafka_options *options, const struct strings *topics,
                    struct kafka_login **ret_login, struct error *err)
{
    AUTO(kafka_login_free) struct kafka_login *login = NEW(struct kafka_login);
    login->user = string_copy(strings_variable(&options->properties, "sasl.username"));
    login->password = string_copy(strings_variable(&options->properties, "sasl.password"));
    if (client_open(&login->client, options, RD_KAFKA_PRODUCER, topics, err) < 0)
        return -1;
    const char *protocol = strings_variable(&options->properties, "security.protocol");
    if (protocol && strcasestr(protocol, "ssl") && !login->client.roster.tls)
        log_warning("this librdkafka has an OpenSSL of its own, so Kafka's keys and certificates "
                    "change only with a restart");
    *ret_login = TAKE(login);
    return 0;
}

void kafka_rotate(const struct kafka_login *login)
{
    roster_rotate(&login->client.roster, login->user, login->password);
}

void kafka_login_free(struct kafka_login *login)
{
    if (!login)
        return;
    client_done(&login->client);
    free(login->user);
    free(login->password);
    free(login);
}
