#include "worker/servers/names.h"

#include "tests/support/test.h"

TEST(the_schema_registry_is_one_of_the_servers_that_runs_are_kept_from)
{
    DONE(settings_done) struct settings settings = { 0 };
    AUTO_STRINGS struct strings names = { 0 };
    struct error err;
    ASSERT_OK(settings_add(&settings, SETTING_BROKERS, "kafka:9092", "the test", &err));
    ASSERT_OK(settings_add(&settings, SETTING_SCHEMA_REGISTRY,
                           "https://schemas.test:8081/api?token_file=/unread", "the test", &err));
    ASSERT_OK(server_names_read(&settings, &names, &err));
    AUTO_FREE char *all = strings_join(&names, " ");
    ck_assert_str_eq(all, "kafka schemas.test");
}
