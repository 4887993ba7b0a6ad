#include "worker/sandbox/network/network.h"

#include "tests/support/test.h"

#define OURS "nameserver " SLIRP_NAME_SERVER "\n"

static const struct {
    const char *hosts_own, *runs;
} resolvers[] = {
    { "", OURS },
    { "# Generated\nnameserver 127.0.0.53\nnameserver ::1\n", OURS },
    { "search a.test b.test\nnameserver 192.0.2.1\noptions ndots:5",
      OURS "search a.test b.test\noptions ndots:5\n" },
    { "domain\ta.test\n#search b.test\nsearching c.test\n", OURS "domain\ta.test\n" },
};

TEST_ROWS(a_run_keeps_the_hosts_search_list_and_not_its_name_servers, resolvers)
{
    AUTO_FREE char *text = network_resolver_file(&(struct strings){ 0 }, row->hosts_own);
    ck_assert_str_eq(text, row->runs);
}

TEST(the_denied_ranges_are_bounded)
{
    AUTO_STRINGS struct strings texts = { 0 };
    struct error err;
    while (texts.count < DENIED_RANGES_MAX)
        strings_add(&texts, "192.0.2.1");
    ASSERT_OK(network_check_denied(&texts, &err));

    strings_add(&texts, "192.0.2.1");
    ASSERT_FAILS(network_check_denied(&texts, &err), ERR_USAGE, "more than 1024");
}
