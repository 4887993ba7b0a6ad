#include "worker/servers/known.h"

#include "tests/support/test.h"

TEST(a_full_list_gives_up_the_address_that_was_unseen_longest)
{
    AUTO_STRINGS struct strings known = { 0 };
    for (int i = 0; i < KNOWN_SERVERS_MAX; i++) {
        AUTO_FREE char *address = string_format("10.0.%d.%d", i / 256, i % 256);
        ck_assert_int_eq(known_servers_add(&known, address), SIGHTING_NEW);
    }
    ck_assert_int_eq(known_servers_add(&known, "10.0.0.0"), SIGHTING_KNOWN);
    ck_assert_int_eq(known_servers_add(&known, "10.9.9.9"), SIGHTING_CROWDS_OUT);

    ck_assert_uint_eq(known.count, KNOWN_SERVERS_MAX);
    ck_assert(strings_contain(&known, "10.0.0.0") && strings_contain(&known, "10.9.9.9"));
    ck_assert(!strings_contain(&known, "10.0.0.1") && strings_contain(&known, "10.0.0.2"));
}
