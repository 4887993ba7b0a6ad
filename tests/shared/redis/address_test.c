#include "shared/redis/address.h"

#include <string.h>

#include "tests/support/test.h"

static const struct {
    const char *url, *host, *port, *label, *user, *password, *database;
} urls[] = {
    { "redis://h", "h", "6379", .label = "h:6379" },
    { "redis://h:65535/", "h", "65535", .label = "h:65535" },
    { "redis://[::1]:7/2", "::1", "7", "[::1]:7", .database = "2" },
    { "redis://u:p@h/0", "h", "6379", "h:6379", "u", "p", "0" },
    { "redis://:p@h", "h", "6379", "h:6379", .password = "p" },
    { "redis://p@h", "h", "6379", "h:6379", .password = "p" },
    { "redis://u:@h", "h", "6379", "h:6379", .user = "u" },
    { "redis://%75:a@b:c/d@h", "h", "6379", "h:6379", "u", .password = "a@b:c/d" },
    { "redis://:%zz%2f%4@h", "h", "6379", "h:6379", .password = "%zz/%4" },
};

TEST_ROWS(a_url_is_split_into_its_parts, urls)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    ASSERT_OK(redis_address_parse(row->url, &address, &err));
    ck_assert_str_eq(address.host, row->host);
    ck_assert_str_eq(address.port, row->port);
    ck_assert_str_eq(address.label, row->label);
    ck_assert_pstr_eq(address.user, row->user);
    ck_assert_pstr_eq(address.password, row->password);
    ck_assert_pstr_eq(address.database, row->database);
}

static const struct {
    const char *url, *message;
} refusals[] = {
    { "rediss://:secret@h", "TLS" },
    { ":secret@h", "does not start with" },
    { "redis://:secret@", "no host" },
    { "redis://:secret@[::1", "no host" },
    { "redis://u:secret", "has a port" },
    { "redis://:secret@h:", "has a port" },
    { "redis://:secret@h:0", "has a port" },
    { "redis://:secret@h:65536", "has a port" },
    { "redis://:secret@[::1]7", "has a port" },
    { "redis://:secret@h/-1", "has a database" },
    { "redis://h/0?password=secret", "has a database" },
};

TEST_ROWS(a_refusal_never_shows_the_password, refusals)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    ASSERT_FAILS(redis_address_parse(row->url, &address, &err), ERR_USAGE, row->message);
    ck_assert_ptr_null(strstr(err.message, "secret"));
}
