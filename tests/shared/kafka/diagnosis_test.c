#include "shared/kafka/diagnosis.h"

#include "tests/support/test.h"

static const struct {
    const char *complaint;
    bool has_old_scram, is_refusal;
    const char *remedy;
} complaints[] = {
    { "SSL handshake failed: error:0A000086:SSL routines::certificate verify failed", true, true,
      "ssl.ca.location" },
    { "SSL handshake failed: sslv3 alert certificate expired", false, true, "ssl.key.location" },
    { "SSL handshake failed: Disconnected", false, false, "security.protocol" },
    { "SASL PLAIN mechanism handshake failed: Broker: Unsupported SASL mechanism", false, true,
      "sasl.mechanism" },
    { "SASL authentication error: Authentication failed", false, true, "its password" },
    { "SASL authentication error: Authentication failed", true, true, "2.6.1" },
    /* A broker that stops in the middle of a login has refused nothing. */
    { "SASL authentication error: SaslAuthenticateRequest failed: Local: Broker transport failure",
      false, false, "that it runs" },
};

TEST_ROWS(a_complaint_gets_its_remedy, complaints)
{
    const struct diagnosis *found = kafka_diagnose(row->complaint, row->has_old_scram);
    ck_assert_ptr_nonnull(found);
    ck_assert_int_eq(found->is_refusal, row->is_refusal);
    assert_contains(found->remedy, row->remedy);
}

TEST(a_broker_that_is_down_is_no_matter_of_security)
{
    ck_assert_ptr_null(
        kafka_diagnose("Connect to ipv4#127.0.0.1:9 failed: Connection refused", true));
}

static const struct {
    const char *property;
    int version;
    bool is_old;
} clients[] = {
    { "sasl.mechanisms=SCRAM-SHA-256", 0x020600ff, true },
    { "sasl.mechanisms=SCRAM-SHA-256", 0x020601ff, false },
    { "sasl.mechanisms=PLAIN", 0x020002ff, false },
    { "client.id=SCRAM-SHA-256", 0x020002ff, false },
};

TEST_ROWS(only_scram_before_2_6_1_is_old, clients)
{
    AUTO_STRINGS struct strings properties = { 0 };
    strings_add(&properties, row->property);
    ck_assert_int_eq(kafka_has_old_scram(&properties, row->version), row->is_old);
}
