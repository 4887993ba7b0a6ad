#include "tests/support/test.h"
#include "worker/sandbox/grants.h"

static const struct {
    bool has_network;
} networks[] = { { false }, { true } };

TEST_ROWS(grants_come_out_of_their_pack_as_they_went_in, networks)
{
    DONE(grants_done) struct grants given = { .has_network = row->has_network };
    strings_add_split(&given.mounts.grants, "/data:ro /my\ndata:rw", ' ');
    strings_add(&given.mounts.blocked, "n");
    strings_add(&given.images, "ours/*");
    strings_add(&given.container_options, "user=root");
    AUTO_BUFFER struct buffer pack = grants_pack(&given);

    DONE(grants_done) struct grants taken = { 0 };
    grants_unpack(buffer_slice(&pack), &taken);
    ck_assert_int_eq(taken.has_network, row->has_network);
    ck_assert_uint_eq(taken.mounts.grants.count, 2);
    ck_assert_str_eq(taken.mounts.grants.items[1], "/my\ndata:rw");
    ck_assert_str_eq(taken.mounts.blocked.items[0], "n");
    ck_assert_str_eq(taken.images.items[0], "ours/*");
    ck_assert_str_eq(taken.container_options.items[0], "user=root");
}
