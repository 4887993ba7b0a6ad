#include "worker/sandbox/docker/config.h"

#include "tests/support/test.h"

static const struct strings images = { (char *[]){ "ours/*", NULL }, 1 };
static const struct strings grants = { (char *[]){ "read_only", NULL }, 1 };

static const struct {
    const char *options;
    bool has_network;
    enum strictness strictness;
    enum error_code code;
} plans[] = {
    { "{`image`: `ours/a`, `read_only`: false}", false, STRICTNESS_STANDARD, ERR_NONE },
    { "{`image`: `ours/a`, `read_only`: false}", false, STRICTNESS_STRICT,
      ERR_ISOLATION_UNAVAILABLE },
    { "{`image`: `theirs`}", false, STRICTNESS_STANDARD, ERR_CONTAINER_NOT_ALLOWED },
    { "{`image`: `ours/a`, `privileged`: true}", false, STRICTNESS_STANDARD,
      ERR_CONTAINER_NOT_ALLOWED },
    { "{`image`: `ours/../x`}", false, STRICTNESS_STANDARD, ERR_ISOLATION_UNAVAILABLE },
    { "null", false, STRICTNESS_STANDARD, ERR_ISOLATION_UNAVAILABLE },
    { "{`image`: `ours/a`}", true, STRICTNESS_STANDARD, ERR_NETWORK_NOT_ALLOWED },
};

TEST_ROWS(the_helper_holds_a_plan_against_its_own_grants, plans)
{
    AUTO_FREE char *text =
        string_format("{`options`: %s, `tenant`: `t`, `may_be_root`: true}", row->options);
    AUTO_JSON struct json *whole = test_json(text);
    AUTO_FREE char *container = json_print(whole, JSON_COMPACT);
    const struct sandbox_spec spec = { .container = container, .has_network = row->has_network };
    const struct grants granted = { .images = images, .container_options = grants };
    const struct container_rules rules = { &granted, row->strictness, true };
    DONE(container_config_done) struct container_config config = { 0 };
    struct error err;
    int status = container_config_read(&rules, &spec, &config, &err);
    ck_assert_str_eq(error_name(status < 0 ? err.code : ERR_NONE), error_name(row->code));
    ck_assert(!config.may_be_root);
}

TEST(an_engine_that_lacks_a_limit_needs_the_operators_consent)
{
    const struct api api = { "unix:///a", .limits_memory = true, .limits_processes = true };
    struct error err;
    ASSERT_FAILS(container_config_check_engine(
                     &(struct container_rules){ .strictness = STRICTNESS_STANDARD }, &api, &err),
                 ERR_ISOLATION_UNAVAILABLE, "cannot limit CPU");
    ASSERT_OK(container_config_check_engine(
        &(struct container_rules){ .strictness = STRICTNESS_PERMISSIVE }, &api, &err));
}

#define LOCAL "unix:///a"

static const struct {
    const char *options, *url;
    bool is_root;
    const char *complaint; /* NULL if the run may go on. */
} networks[] = {
    { "", LOCAL, true, NULL },
    { ", `network`: true, `cap_add`: [`CHOWN`]", LOCAL, true, NULL },
    { ", `cap_add`: [`NET_RAW`], `cap_drop`: [`NET_RAW`]", LOCAL, true, NULL },
    { ", `network`: `bridge`, `privileged`: true, `ports`: {`80`: 80}", "tcp://a", false, NULL },
    { "", LOCAL, false, "takes root" },
    { "", "tcp://a:1", true, "on this host" },
    { ", `runtime`: `runsc`", LOCAL, true, "gVisor" },
    { ", `network`: true, `ports`: {`80`: 80}", LOCAL, true, "`ports`" },
    { ", `privileged`: true", LOCAL, true, "`privileged`" },
    { ", `cap_add`: [`cap_net_raw`]", LOCAL, true, "NET_RAW" },
    { ", `cap_add`: [`ALL`], `cap_drop`: [`NET_RAW`]", LOCAL, true, "NET_ADMIN" },
};

TEST_ROWS(a_network_that_cannot_be_filtered_is_refused_unless_it_is_the_engines, networks)
{
    AUTO_FREE char *text =
        string_format("{`options`: {`image`: `ours/a`%s}, `tenant`: `t`}", row->options);
    AUTO_JSON struct json *whole = test_json(text);
    AUTO_FREE char *container = json_print(whole, JSON_COMPACT);
    const struct strings all = { (char *[]){ "*", NULL }, 1 };
    const struct grants granted = { .has_network = true,
                                    .images = images,
                                    .container_options = all };
    const struct container_rules rules = { &granted, STRICTNESS_PERMISSIVE, row->is_root };
    const struct api api = { .url = (char *)row->url };
    for (int has_network = 0; has_network <= 1; has_network++) {
        const struct sandbox_spec spec = { .container = container, .has_network = has_network };
        DONE(container_config_done) struct container_config config = { 0 };
        struct error err;
        ASSERT_OK(container_config_read(&rules, &spec, &config, &err));
        if (has_network && row->complaint)
            ASSERT_FAILS(container_config_check_network(&rules, &config, &api, &err),
                         ERR_ISOLATION_UNAVAILABLE, row->complaint);
        else
            ASSERT_OK(container_config_check_network(&rules, &config, &api, &err));
    }
}
