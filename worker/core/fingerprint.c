#include "worker/core/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/crypto/digest.h"

#define SAMPLE_BYTES KIB

static struct fingerprint start_of_digest(struct slice bytes)
{
    struct fingerprint fingerprint = { "" };
    memcpy(fingerprint.text, digest_of(bytes).text, sizeof fingerprint.text - 1);
    return fingerprint;
}

static void add_sample(struct buffer *text, struct slice bytes)
{
    buffer_printf(text, " %zu ", bytes.size);
    buffer_add(text, bytes.data, bytes.size < SAMPLE_BYTES ? bytes.size : SAMPLE_BYTES);
}

struct fingerprint fingerprint_of(const struct kafka_record *record)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "%" PRId64, record->timestamp_ms);
    add_sample(&text, record->key);
    add_sample(&text, record->value);
    return start_of_digest(buffer_slice(&text));
}

uint64_t fingerprint_pack(const struct fingerprint *fingerprint)
{
    return strtoull(fingerprint->text, NULL, 16);
}

struct fingerprint fingerprint_unpack(uint64_t packed)
{
    struct fingerprint fingerprint;
    snprintf(fingerprint.text, sizeof fingerprint.text, "%016" PRIx64, packed);
    return fingerprint;
}

uint64_t short_hash(struct slice bytes)
{
    struct fingerprint start = start_of_digest(bytes);
    return fingerprint_pack(&start) | 1;
}
