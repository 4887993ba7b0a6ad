#include "shared/decode/registered_schema.h"

#include <stdlib.h>

#include "shared/decode/avro.h"
#include "shared/decode/protobuf.h"

static int compile_avro(struct registered_schema *schema, const struct buffer *texts, size_t count,
                        struct error *err)
{
    AUTO_STRINGS struct strings references = { 0 };
    for (size_t i = 0; i + 1 < count; i++)
        strings_add(&references, buffer_text(&texts[i]));
    return avro_schema_parse(buffer_slice(&texts[count - 1]), &references, &schema->avro, err);
}

static int compile_protobuf(struct registered_schema *schema, const struct buffer *texts,
                            size_t count, struct error *err)
{
    AUTO_FREE struct slice *files = memory_zeroed(count, sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = buffer_slice(&texts[i]);
    return protobuf_schema_parse(files[count - 1], files, count - 1, &schema->protobuf, err);
}

struct registered_schema *registered_schema_compile(enum schema_type type,
                                                    const struct schema_id *id,
                                                    const struct buffer *texts, size_t count)
{
    AUTO(registered_schema_release)
    struct registered_schema *schema = NEW(struct registered_schema);
    *schema = (struct registered_schema){ type, .holders = 1 };
    struct error err;
    if ((type == SCHEMA_AVRO && compile_avro(schema, texts, count, &err) < 0) ||
        (type == SCHEMA_PROTOBUF && compile_protobuf(schema, texts, count, &err) < 0))
        return registered_schema_unusable("the schema %s does not compile: %s", id->text,
                                          err.message);
    AUTO_HASHER struct hasher *hasher = hasher_new();
    for (size_t i = 0; i < count; i++) {
        hasher_add(hasher, buffer_slice(&texts[i]));
        schema->bytes += texts[i].size;
    }
    schema->digest = hasher_end(hasher);
    return TAKE(schema);
}

struct registered_schema *registered_schema_unusable(const char *format, ...)
{
    struct registered_schema *schema = NEW(struct registered_schema);
    va_list arguments;
    va_start(arguments, format);
    *schema =
        (struct registered_schema){ SCHEMA_UNUSABLE, .cause = string_vformat(format, arguments),
                                    .holders = 1 };
    va_end(arguments);
    return schema;
}

struct registered_schema *registered_schema_missing(const struct schema_id *id)
{
    struct registered_schema *schema = registered_schema_unusable(
        "the schema registry does not have the schema %s; check that the producer uses the same "
        "registry",
        id->text);
    schema->is_missing = true;
    return schema;
}

struct registered_schema *registered_schema_hold(struct registered_schema *schema)
{
    if (schema)
        schema->holders++;
    return schema;
}

void registered_schema_release(struct registered_schema *schema)
{
    if (!schema || --schema->holders > 0)
        return;
    avro_schema_free(schema->avro);
    protobuf_schema_free(schema->protobuf);
    free(schema->cause);
    free(schema);
}
