#include "shared/kafka/diagnosis.h"

#include <string.h>

#include "shared/base/text.h"

#define FIRST_SOUND_SCRAM 0x02060100 /* Earlier ones repeat their nonce (pull request 4895). */

static const struct diagnosis distrusted_broker = {
    true, "Check that ssl.ca.location holds the broker's CA, and that the broker's certificate is "
          "in date and names this host"
};
static const struct diagnosis distrusted_client = {
    true, "The broker wants a certificate that is in date and from a CA that it trusts; check "
          "ssl.certificate.location and ssl.key.location"
};
static const struct diagnosis wrong_mechanism = { true,
                                                  "Set sasl.mechanism to one of the broker's" };
static const struct diagnosis wrong_password = { true, "Check sasl.username and its password" };
static const struct diagnosis old_scram = {
    true, "Kafka 4 refuses even the right SCRAM password from a librdkafka before 2.6.1; install a "
          "newer one, or use mutual TLS or PLAIN over TLS"
};
/* A broker that is starting or stopping hangs up in the same way. */
static const struct diagnosis wrong_protocol = {
    false, "Check that it runs, --brokers, and that security.protocol is that of this port"
};

/* The first that matches holds. */
static const struct {
    const char *words;
    const struct diagnosis *diagnosis;
} symptoms[] = {
    { "certificate verify failed", &distrusted_broker },
    { "alert bad certificate", &distrusted_client },
    { "alert certificate", &distrusted_client },
    { "alert unknown ca", &distrusted_client },
    { "Unsupported SASL mechanism", &wrong_mechanism },
    { "SaslAuthenticateRequest failed", &wrong_protocol },
    { "SASL authentication error", &wrong_password },
    { "not valid in current SASL state", &wrong_protocol },
    { "security.protocol", &wrong_protocol },
    { "SSL handshake failed", &wrong_protocol },
    { "Invalid response size", &wrong_protocol },
};

const struct diagnosis *kafka_diagnose(const char *complaint, bool has_old_scram)
{
    for (size_t i = 0; i < ARRAY_LENGTH(symptoms); i++) {
        const struct diagnosis *found = symptoms[i].diagnosis;
        if (strstr(complaint, symptoms[i].words))
            return found == &wrong_password && has_old_scram ? &old_scram : found;
    }
    return NULL;
}

bool kafka_has_old_scram(const struct strings *properties, int version)
{
    const char *mechanism = strings_variable(properties, "sasl.mechanisms");
    return version < FIRST_SOUND_SCRAM && mechanism && text_after(mechanism, "SCRAM-");
}
