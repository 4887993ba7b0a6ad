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
    { "redis://:a?b=c&d,e@h", "h", "6379", "h:6379", .password = "a?b=c&d,e" },
    { "rediss://h/1?ca_file=/a@b", "h", "6379", "h:6379", .database = "1" },
    { "redis+sentinel://h/m", "h", "26379", .label = "h:26379/m" },
    { "rediss+sentinel://u:p@a:1,[::1],c/m%2f/2", "a", "1", "a:1,[::1]:26379,c:26379/m/", "u", "p",
      "2" },
};

TEST_ROWS(a_url_is_split_into_its_parts, urls)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    ASSERT_OK(redis_address_parse(row->url, &address, &err));
    ck_assert_str_eq(address.hosts.items[0], row->host);
    ck_assert_str_eq(address.ports.items[0], row->port);
    ck_assert_str_eq(address.label, row->label);
    ck_assert_pstr_eq(address.login.user, row->user);
    ck_assert_pstr_eq(address.login.password, row->password);
    ck_assert_pstr_eq(address.database, row->database);
}

TEST(options_are_unescaped_and_no_file_is_opened)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    ASSERT_OK(
        redis_address_parse("rediss://h?user=u&password_file=/absent@1/a%26b=c?", &address, &err));
    ck_assert(address.wants_tls);
    ck_assert_str_eq(address.options[REDIS_USER], "u");
    ck_assert_str_eq(address.options[REDIS_PASSWORD_FILE], "/absent@1/a&b=c?");
}

static const struct {
    const char *url, *message;
} refusals[] = {
    { ":secret@h", "does not start with" },
    { "redis://:secret@", "no host" },
    { "redis://:secret@[::1", "no host" },
    { "redis://u:secret", "has a port" },
    { "redis://:secret%00more@h", "must not hold %00" },
    { "redis://:secret@h:", "has a port" },
    { "redis://:secret@h:0", "has a port" },
    { "redis://:secret@h:65536", "has a port" },
    { "redis://:secret@[::1]7", "has a port" },
    { "redis://:secret@h/-1", "has a database" },
    { "redis://h/0?password=secret", "is not user, password_file" },
    { "redis://h?user=u&secret", "an option" },
    { "redis://h?", "an option" },
    { "rediss://h?server_name=", "server_name one value" },
    { "rediss://h?server_name=%00", "server_name one value" },
    { "rediss://h?ca_file=a&ca_file=b", "ca_file one value" },
    { "redis://:secret@h?ca_file=a", "must start with rediss" },
    { "rediss://h?key_file=a", "needs cert_file" },
    { "redis://:secret@h?password_file=a", "twice" },
    { "redis://h?user=u", "needs password_file" },
    { "redis://h?sentinel_password_file=a", "+sentinel" },
    { "redis://:secret@a,b", "several hosts" },
    { "redis+sentinel://:secret@a,b", "name the master" },
    { "redis+sentinel://:secret@a,/m", "no host" },
    { "redis+sentinel://a/m/x", "has a database" },
    { "redis+sentinel://a/m?sentinel_user=u", "needs sentinel_password_file" },
    { "redis+sentinel://a,a,a,a,a,a,a,a,a,a/m", "more than nine" },
};

TEST_ROWS(a_refusal_never_shows_the_password, refusals)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    struct error err;
    ASSERT_FAILS(redis_address_parse(row->url, &address, &err), ERR_USAGE, row->message);
    ck_assert_ptr_null(strstr(err.message, "secret"));
}
