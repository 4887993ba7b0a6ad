#include "worker/sandbox/network/range.h"

#include "tests/support/test.h"

static const struct {
    const char *text;
    uint32_t first;
    unsigned prefix_bits;
} good[] = {
    { "10.0.0.0/8", 0x0A000000, 8 },
    { "192.0.2.7", 0xC0000207, 32 },
    { "192.0.2.7/32", 0xC0000207, 32 },
    { "192.0.2.128/25", 0xC0000280, 25 },
    { "0.0.0.0/0", 0, 0 },
    { "255.255.255.255", 0xFFFFFFFF, 32 },
};

TEST_ROWS(a_range_is_an_address_with_or_without_a_prefix_length, good)
{
    struct range range;
    struct error err;
    ASSERT_OK(range_parse(row->text, &range, &err));
    ck_assert_uint_eq(ntohl(range.first.s_addr), row->first);
    ck_assert_uint_eq(range.prefix_bits, row->prefix_bits);
}

static const struct {
    const char *text, *message;
} bad[] = {
    { "", "not a range" },
    { "/8", "not a range" },
    { "10/8", "not a range" },
    { "010.0.0.0/8", "not a range" },
    { "10.0.0.256", "not a range" },
    { "10.0.0.0/", "not a range" },
    { "10.0.0.0/33", "not a range" },
    { "10.0.0.0/-1", "not a range" },
    { "10.0.0.0/8/8", "not a range" },
    { "10.0.0.0/99999999999999999999", "not a range" },
    { "10.0.0.0/255.0.0.0", "not a range" },
    { "redis.test", "not a range" },
    { "fd00::/8", "IPv6" },
    { "10.1.2.3/8", "write 10.0.0.0/8 for all of it, or 10.1.2.3 for one" },
    { "0.0.0.1/0", "write 0.0.0.0/0" },
};

TEST_ROWS(anything_else_is_refused_with_what_to_write, bad)
{
    struct range range;
    struct error err;
    ASSERT_FAILS(range_parse(row->text, &range, &err), ERR_USAGE, row->message);
}
