#include "shared/policy/container_grants.h"

#include "tests/support/test.h"

static struct json *reviewed(const char *members, struct problems *problems)
{
    AUTO_FREE char *text = string_format("{`image`: `a`, %s}", members);
    struct json *options = test_json(text);
    container_review(options, "", "", problems);
    return options;
}

static const struct {
    const char *given, *normal, *needs;
} sound[] = {
    { "`memory`: `256m`", "268435456", "" },
    { "`memory`: `1G`", "1073741824", "" },
    { "`shm_size`: 4096", "4096", "" },
    { "`cpus`: `0.5`", "0.5", "" },
    { "`network`: `none`", "false", "" },
    { "`network`: true", "true", "network=true" },
    { "`network`: `host`", "\"host\"", "network=host" },
    { "`user`: 1000", "\"1000\"", "" },
    { "`user`: `00`", "\"00\"", "user=root" },
    { "`user`: `1000:0`", "\"1000:0\"", "user=root" },
    { "`user`: `4294967296`", "\"4294967296\"", "user=4294967296" },
    { "`user`: `app`", "\"app\"", "user=app" },
    { "`read_only`: true", "true", "" },
    { "`read_only`: `no`", "false", "read_only=false" },
    { "`remove`: false", "false", "remove=false" },
    { "`privileged`: false", "false", "" },
    { "`privileged`: true", "true", "privileged=true" },
    { "`name`: `db`", "\"db\"", "name=db" },
    { "`url`: `tcp://h:1`", "\"tcp://h:1\"", "url=tcp://h:1" },
    { "`runtime`: `runsc`", "\"runsc\"", "runtime=runsc" },
    { "`cap_add`: [`cap_kill`, `all`]", "[\"KILL\",\"ALL\"]", "cap_add=KILL cap_add=ALL" },
    { "`cap_drop`: [`ALL`]", "[\"ALL\"]", "" },
    { "`devices`: [`/dev/a`]", "[\"/dev/a:/dev/a:rwm\"]", "devices=/dev/a:/dev/a:rwm" },
    { "`dns`: [`::1`]", "[\"::1\"]", "dns=::1" },
    { "`ulimits`: {`nofile`: 9}", "{\"nofile\":[9,9]}", "ulimits=nofile" },
    { "`ulimits`: {`stack`: [9, -1]}", "{\"stack\":[9,-1]}", "ulimits=stack" },
    { "`extra_hosts`: {`h`: `host-gateway`}", "{\"h\":\"host-gateway\"}", "extra_hosts=h" },
    { "`ports`: {`80`: 8080}, `network`: true", "{\"80\":\"127.0.0.1:8080\"}",
      "network=true ports=127.0.0.1:8080" },
    { "`named_volumes`: {`/v`: `vol`}, `volumes_remove`: true", "{\"/v\":\"vol\"}",
      "named_volumes=vol volumes_remove=true" },
};

TEST_ROWS(an_option_has_one_form_and_needs_a_grant_if_it_widens_access, sound)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_JSON struct json *options = reviewed(row->given, &problems);
    assert_json(json_next(json_first(options)), row->normal);
    ck_assert(container_review(options, "", "", &problems));
    assert_json(json_next(json_first(options)), row->normal);
    ck_assert_uint_eq(problems.count, 0);

    AUTO_STRINGS struct strings needs = { 0 };
    container_list_needs(options, &needs);
    AUTO_FREE char *all = strings_join(&needs, " ");
    ck_assert_str_eq(all, row->needs);
}

static const struct {
    const char *given, *pointer;
} unsound[] = {
    { "`memory`: `1.5g`", "/memory" },
    { "`memory`: `1Gi`", "/memory" },
    { "`memory`: `1m`", "/memory" },
    { "`memory`: `999999999999g`", "/memory" },
    { "`shm_size`: true", "/shm_size" },
    { "`name`: `a/../b`", "/name" },
    { "`platform`: `linux/a&b`", "/platform" },
    { "`url`: `ssh://h`", "/url" },
    { "`user`: -1", "/user" },
    { "`network`: 1", "/network" },
    { "`workdir`: `work`", "/workdir" },
    { "`devices`: [`/dev/null/../sda`]", "/devices" },
    { "`devices`: [`/dev/a:/dev/b:x`]", "/devices" },
    { "`dns`: [`name`]", "/dns" },
    { "`volumes`: {`/usr`: `/srv`}", "/volumes" },
    { "`named_volumes`: {`/v`: `/etc`}", "/named_volumes" },
    { "`named_volumes`: {`/v`: `runfleet-guest-1`}", "/named_volumes" },
    { "`tmpfs`: {`/.runfleet`: ``}", "/tmpfs" },
    { "`tmpfs`: {`/t`: `suid`}", "/tmpfs" },
    { "`tmpfs`: {`/t`: `size=0`}", "/tmpfs" },
    { "`env`: {`RUNFLEET_RUN_ID`: `x`}", "/env" },
    { "`ulimits`: {`nofile`: [2, 1]}", "/ulimits" },
    { "`ports`: {`80`: 70000}, `network`: true", "/ports" },
    { "`ports`: {`80`: 80}", "" },
    { "`volumes_remove`: true", "" },
    { "`dns`: [`::1`], `network`: false", "" },
    { "`privileged`: true, `cap_drop`: [`KILL`]", "" },
    { "`entrypoint`: `sh`", "/entrypoint" },
};

TEST_ROWS(an_option_that_is_wrong_or_would_do_nothing_is_refused, unsound)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    json_free(reviewed(row->given, &problems));
    ck_assert_uint_eq(problems.count, 1);
    ck_assert_str_eq(problems.items[0].pointer, row->pointer);
}

static const char *const bad_images[] = { "-x", "a b", "a/../../info", "a?b", "a&tag=b", "a%2f" };

TEST_ROWS(an_images_name_cannot_change_a_url, bad_images)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_JSON struct json *options = json_new_object();
    json_put_string(options, "image", *row);
    ck_assert(!container_review(options, "", "", &problems));
}

static const struct {
    const char *grant, *need;
    bool is_granted;
} grants[] = {
    { "cap_add", "cap_add=KILL", true },       { "cap_add=K*", "cap_add=KILL", true },
    { "cap_add=K*", "cap_add=ALL", false },    { "name", "named_volumes=a", false },
    { "network=true", "network=host", false }, { "*", "privileged=true", true },
};

TEST_ROWS(a_grant_matches_an_option_or_one_value_of_it, grants)
{
    AUTO_STRINGS struct strings list = { 0 };
    strings_add(&list, row->grant);
    ck_assert_int_eq(container_is_granted(&list, row->need), row->is_granted);
}
