#include "worker/sandbox/filesystem/etc_rules.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define ONE "0123456789abcdef0123456789abcdef"
#define TWO "ffffffffffffffff0000000000000000"

TEST(only_the_lists_of_conffiles_say_what_is_shipped)
{
    struct map shipped = { 0 };
    etc_read_dpkg_status("Package: a\nConffiles:\n /etc/a " ONE "\n /etc/a b " TWO " obsolete\n"
                         " /etc/new newconffile\nDescription: it reads\n /etc/secret " ONE "\n\n"
                         "Package: b\nConffiles:\n /etc/last " TWO,
                         &shipped);
    etc_read_ucf_hashes(ONE "  /etc/by ucf\nnonsense\n", &shipped);
    ck_assert_uint_eq(shipped.count, 4);
    ck_assert_str_eq(map_get(&shipped, slice_of("/etc/a")), ONE);
    ck_assert_str_eq(map_get(&shipped, slice_of("/etc/a b")), TWO);
    ck_assert_str_eq(map_get(&shipped, slice_of("/etc/last")), TWO);
    ck_assert_str_eq(map_get(&shipped, slice_of("/etc/by ucf")), ONE);
    map_clear(&shipped, free);
}

static const struct {
    const char *path;
    bool is_private, is_public;
} paths[] = {
    { "/etc/runfleet/runfleet.yaml", true, false },
    { "/etc/default/runfleet-worker", true, false },
    { "/etc/rc3.d/S01redis", true, false },
    { "/etc/java-17-openjdk/security/java.security", false, true },
    { "/etc/java-17-openjdk/management/jmxremote.password", false, false },
    { "/etc/ssl/certs/ca-certificates.crt", false, true },
    { "/etc/ssl/certs/adoptium/cacerts", false, true },
    { "/etc/ssl/certs/server.pem", false, false },
    { "/etc/xml/mine/settings.xml", false, false },
    { "/etc/machine-id", false, false },
};

TEST_ROWS(few_names_decide_by_themselves, paths)
{
    ck_assert_int_eq(etc_is_private(row->path), row->is_private);
    ck_assert_int_eq(etc_is_public(row->path), row->is_public);
}
