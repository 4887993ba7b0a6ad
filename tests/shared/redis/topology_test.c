#include "shared/redis/topology.h"

#include "tests/support/test.h"

static const struct {
    const char *info, *hosts;
} replications[] = {
    { "# Replication\r\nrole:master\r\nconnected_slaves:0\r\n", "" },
    { "role:master\r\nslave0:ip=192.0.2.7,port=6379,state=online\r\nslave1:ip=b.test,port=1\r\n",
      "192.0.2.7 b.test" },
    { "role:slave\r\nmaster_host:a.test\r\nslave_priority:100\r\nslave0:ip=::1,port=1\r\n",
      "a.test ::1" },
    { "slave\nslave0:\n", "" },
};

TEST_ROWS(a_server_names_its_master_and_its_replicas, replications)
{
    AUTO_STRINGS struct strings hosts = { 0 };
    redis_read_replication(row->info, &hosts);
    AUTO_FREE char *text = strings_join(&hosts, " ");
    ck_assert_str_eq(text, row->hosts);
}
