/* Short digests, by which a worker knows a record again without keeping its bytes. */
#pragma once

#include "shared/record/kafka_record.h"

/* Of a record's timestamp, key and value: 16 hex digits. Redis stores these. */
struct fingerprint {
    char text[17];
};

struct fingerprint fingerprint_of(const struct kafka_record *record);
uint64_t fingerprint_pack(const struct fingerprint *fingerprint);
struct fingerprint fingerprint_unpack(uint64_t packed);

/* The start of the SHA-256 of `bytes`. Its lowest bit is set, so that 0 can stand for none. */
uint64_t short_hash(struct slice bytes);
