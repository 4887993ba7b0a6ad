#include "worker/sandbox/network/range.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "shared/base/text.h"

int range_parse(const char *text, struct range *ret_range, struct error *err)
{
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *written = memory_copy(text, (size_t)(slash - text));
    struct in6_addr ipv6;
    if (inet_pton(AF_INET6, written, &ipv6) == 1)
        return error_set(err, ERR_USAGE, "\"%.100s\" is IPv6, which no run can reach; leave it out",
                         text);

    struct in_addr address;
    int64_t bits = ADDRESS_BITS;
    if (inet_pton(AF_INET, written, &address) != 1 ||
        (*slash && (!isdigit((unsigned char)slash[1]) || !text_to_integer(slash + 1, &bits))) ||
        bits > ADDRESS_BITS)
        return error_set(err, ERR_USAGE,
                         "\"%.100s\" is not a range; write an IPv4 address, alone or with a prefix "
                         "length from 0 to 32, such as 10.0.0.0/8",
                         text);

    uint32_t mask = htonl((uint32_t)(UINT64_MAX << (ADDRESS_BITS - bits)));
    struct in_addr first = { address.s_addr & mask };
    char meant[INET_ADDRSTRLEN];
    if (first.s_addr != address.s_addr)
        return error_set(err, ERR_USAGE,
                         "\"%.100s\" starts in the middle of its range; write %s/%d for all of it, "
                         "or %s for one address",
                         text, inet_ntop(AF_INET, &first, meant, sizeof meant), (int)bits, written);
    *ret_range = (struct range){ first, (unsigned char)bits };
    return 0;
}
