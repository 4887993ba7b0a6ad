/* What a schema registry has said about one id: a compiled schema, or why there is none. No I/O
 * happens here.
 *
 * Any thread may read a schema that is held. Only one thread at a time may hold and release it. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/decode/schema_frame.h"

/* How many schemas a process keeps, and how many bytes of their texts. */
#define SCHEMAS_KEPT_MAX 1000
#define SCHEMAS_KEPT_BYTES_MAX (32 * MIB)

enum schema_type {
    SCHEMA_AVRO,
    SCHEMA_JSON,
    SCHEMA_PROTOBUF,
    SCHEMA_UNUSABLE, /* The registry does not have it, or it does not compile. */
};

struct registered_schema {
    enum schema_type type;
    struct avro_schema *avro;
    struct protobuf_schema *protobuf;
    char *cause;          /* Why it is unusable. */
    bool is_missing;      /* That cause is that the registry does not have it. */
    struct digest digest; /* Of its texts. */
    size_t bytes;         /* Likewise. */
    size_t holders;
};

/* `texts` are those of the schema's references, each after those that it needs, and then its own.
 * For Protobuf each is a serialized FileDescriptorProto. The caller holds the outcome, which may be
 * unusable. */
struct registered_schema *registered_schema_compile(enum schema_type type,
                                                    const struct schema_id *id,
                                                    const struct buffer *texts, size_t count);
struct registered_schema *registered_schema_unusable(const char *format, ...) PRINTF_LIKE(1, 2);
struct registered_schema *registered_schema_missing(const struct schema_id *id);

/* Both accept NULL. */
struct registered_schema *registered_schema_hold(struct registered_schema *schema);
void registered_schema_release(struct registered_schema *schema);
DEFINE_AUTO(struct registered_schema *, registered_schema_release)

/* Where decoding gets its schemas. */
struct schema_source {
    /* The schema lasts until the next call. Fails with ERR_UNREACHABLE, which says nothing about
     * the record. */
    int (*find)(struct schema_source *source, const struct schema_id *id,
                const struct registered_schema **ret_schema, struct error *err);
    void (*free)(struct schema_source *source);
};
