/* A packed tree holds no path that leaves it, and packing it again is stable. */
#include "shared/files/tree.h"
#include "tests/fuzz/fuzz.h"

void fuzz(struct slice input)
{
    AUTO_TREE struct tree tree = { 0 };
    struct error err = { 0 };
    if (!fuzz_accepted(tree_unpack(&tree, input, &err), &err, ERR_MALFORMED))
        return;
    REQUIRE(!tree_get(&tree, "..") && !tree_get(&tree, "/"));

    AUTO_TREE struct tree again = { 0 };
    AUTO_BUFFER struct buffer pack = tree_pack(&tree);
    REQUIRE(tree_unpack(&again, buffer_slice(&pack), &err) == 0);
    AUTO_BUFFER struct buffer repacked = tree_pack(&again);
    REQUIRE(again.bytes == tree.bytes);
    REQUIRE(slice_equal(buffer_slice(&pack), buffer_slice(&repacked)));
}
