#include "shared/schema_registry/address.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"

static const struct {
    const char *given, *url, *host;
} sound[] = {
    { "http://registry:8081", "http://registry:8081", "registry" },
    { "https://a.example/apis/ccompat/v7//", "https://a.example/apis/ccompat/v7", "a.example" },
    { "http://[::1]:8081/?token_file=/a@b", "http://[::1]:8081", "::1" },
};

TEST_ROWS(a_url_is_split_into_its_server_and_its_options, sound)
{
    AUTO(schema_registry_free) struct schema_registry *registry = NULL;
    struct error err;
    ASSERT_OK(schema_registry_parse(row->given, &registry, &err));
    ck_assert_str_eq(registry->url, row->url);
    ck_assert_str_eq(registry->host, row->host);
}

static const struct {
    const char *url, *message;
} faulty[] = {
    { "registry:8081", "is not the URL of one server" },
    { "file:///hunter2", "is not the URL of one server" },
    { "http://", "is not the URL of one server" },
    { "http://a:1,http://b:1", "is not the URL of one server" },
    { "http://a:99999", "is not the URL of one server" },
    { "https://ann:hunter2@a", "takes no login before an @" },
    { "https://ann:hunter2?x@a", "is not the URL of one server" },
    { "https://a?password=hunter2", "is not user, password_file" },
    { "https://a?user=ann:hunter2&password_file=f", "has a colon in its user" },
    { "https://a?user=ann", "needs both user and password_file" },
    { "https://a?password_file=f", "needs both user and password_file" },
    { "https://a?user=ann&password_file=f&token_file=t", "has two logins" },
    { "https://a?ca_file=f&ca_file=g", "must give ca_file one value" },
    { "https://a?ca_file", "must give ca_file one value" },
    { "https://a?ca_file=a%00b", "must give ca_file one value" },
    { "https://a?key_file=f", "needs cert_file" },
    { "http://a?ca_file=f", "must start with https" },
};

TEST_ROWS(a_faulty_url_is_refused_without_being_quoted, faulty)
{
    struct schema_registry *registry = NULL;
    struct error err;
    ASSERT_FAILS(schema_registry_parse(row->url, &registry, &err), ERR_USAGE, row->message);
    ck_assert_ptr_null(strstr(err.message, "hunter2"));
}

static struct schema_registry *load(const char *options, const char *secret)
{
    AUTO_FREE char *folder = test_folder();
    test_write(folder, "a secret", secret);
    AUTO_FREE char *url = string_format("http://a?%s=%s/a%%20secret", options, folder);
    struct schema_registry *registry = NULL;
    struct error err;
    ASSERT_OK(schema_registry_parse(url, &registry, &err));
    ASSERT_OK(schema_registry_load(registry, &err));
    return registry;
}

TEST(the_login_comes_from_a_file)
{
    AUTO(schema_registry_free)
    struct schema_registry *basic = load("user=Aladdin&password_file", "open sesame\n");
    AUTO(schema_registry_free) struct schema_registry *bearer = load("token_file", "a.b.c\r\n");
    AUTO(schema_registry_free) struct schema_registry *same = load("token_file", "a.b.c");
    ck_assert_str_eq(basic->authorization, "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
    ck_assert_str_eq(bearer->authorization, "Bearer a.b.c");
    ck_assert(schema_registry_is_same_server(basic, bearer));
    ck_assert(!schema_registry_has_same_login(basic, bearer));
    ck_assert(schema_registry_has_same_login(bearer, same));
}
