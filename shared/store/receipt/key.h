/* Where a receipt lies in Redis. worker/redis/receipt.lua describes its fields. */
#pragma once

#include "shared/base/memory.h"

/* The caller frees it. */
static inline char *receipt_key(const char *fleet, const char *operation_key)
{
    return string_format("%s:receipt:%s", fleet, operation_key);
}
