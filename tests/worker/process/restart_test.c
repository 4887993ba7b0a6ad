#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/kafka/rotation.h"
#include "tests/support/test.h"
#include "worker/process/restart.h"

static const struct {
    const char *before, *after, *refusal;
} edits[] = {
    { "slots: 2", "slots: 2", NULL },
    { "allow: [exec]", "units: /units\ntopics: {shop: {}}\ntrust: [/key.pub]", NULL },
    { "", "window: 5", NULL }, /* A flag overrides it. */
    { "slots: 2", "slots: 3", "--slots changes only with a restart" },
    { "slots: 2", "", "--slots changes only with a restart" },
    { "brokers: [a:1]", "brokers: [a:1, b:1]\nslots: 1", "--brokers, --slots change only" },
    { "", "drain_seconds: 25", "--drain-seconds changes" },
};

TEST_ROWS(a_setting_that_needs_a_restart_is_named, edits)
{
    struct error err;
    AUTO_CLOSE int fd = memfd_create("config", 0);
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", fd);
    DONE(settings_done) struct settings before = { 0 };
    for (const enum setting_id *id = serve_command.settings; *id; id++)
        before.accepted[*id] = true;
    ASSERT_OK(settings_add(&before, SETTING_CONFIG, path, "--config", &err));
    ASSERT_OK(settings_add(&before, SETTING_WINDOW, "9", "--window", &err));
    ck_assert_int_eq(fd_write_all(fd, slice_of(row->before)), 0);
    ASSERT_OK(settings_complete(&before, &err));

    DONE(settings_done) struct settings after = { 0 };
    ck_assert_int_eq(ftruncate(fd, 0), 0);
    ck_assert_int_eq(lseek(fd, 0, SEEK_SET), 0);
    ck_assert_int_eq(fd_write_all(fd, slice_of(row->after)), 0);
    ASSERT_OK(settings_read_again(&before, &after, &err));
    ck_assert_int_eq(restart_check_settings(&before, &after, &err), row->refusal ? -1 : 0);
    if (row->refusal)
        assert_contains(err.message, row->refusal);
}

static const struct {
    const char *after;
    bool is_same_server, is_same_login;
} urls[] = {
    { "redis://me:one@host:6379/1", true, true }, { "redis://me:two@host/1", true, false },
    { "redis://you:one@host/1", true, false },    { "redis://me:one@host/2", false, true },
    { "redis://me:one@other/1", false, true },    { "rediss://me:one@host/1", false, true },
};

TEST_ROWS(a_redis_url_may_change_only_in_its_login, urls)
{
    struct error err;
    DONE(redis_address_done) struct redis_address before = { 0 };
    DONE(redis_address_done) struct redis_address after = { 0 };
    ASSERT_OK(redis_address_parse("redis://me:one@host/1", &before, &err));
    ASSERT_OK(redis_address_parse(row->after, &after, &err));
    ck_assert_int_eq(redis_address_is_same_server(&before, &after), row->is_same_server);
    ck_assert_int_eq(redis_address_has_same_login(&before, &after), row->is_same_login);
}

static const struct {
    const char *after, *refused;
} properties[] = {
    { "sasl.password=two linger.ms=1 ssl.ca.location=/proc/self/fd/9", NULL },
    { "sasl.password=one linger.ms=2", "linger.ms" },
    { "sasl.password=one", "linger.ms" },
    { "sasl.password=one linger.ms=1 sasl.mechanisms=PLAIN", "sasl.mechanisms" },
};

TEST_ROWS(of_kafkas_properties_only_credentials_may_change, properties)
{
    struct error err;
    DONE(kafka_options_done) struct kafka_options before = { 0 };
    DONE(kafka_options_done) struct kafka_options after = { 0 };
    strings_add_split(&before.properties, "linger.ms=1 sasl.password=one", ' ');
    strings_add_split(&after.properties, row->after, ' ');
    ck_assert_int_eq(kafka_check_rotation(&before, &after, &err), row->refused ? -1 : 0);
    if (row->refused)
        assert_contains(err.message, row->refused);
}
