/* Ranges of IPv4 addresses. */
#pragma once

#include <netinet/in.h>

#include "shared/base/error.h"

#define ADDRESS_BITS 32

struct range {
    struct in_addr first;
    unsigned char prefix_bits;
};

/* Reads ADDRESS or ADDRESS/BITS. Fails with ERR_USAGE. */
int range_parse(const char *text, struct range *ret_range, struct error *err);
