/* The input is a record's header and its value, and then the schema registry's answers, a line
 * each. An answer's first byte chooses its status. Decoding asks only for the schema that was
 * announced, no path leaves its route, and nothing is rejected because of an outage. */
#include <string.h>

#include "shared/base/text.h"
#include "shared/decode/format.h"
#include "shared/schema_registry/fetch.h"
#include "tests/fuzz/fuzz.h"

struct fake {
    struct schema_transport transport;
    struct schema_source source;
    struct slice answers;
    size_t gets;
    bool has_failed;
    struct schema_id announced;
    struct registered_schema *schema;
};

static void check_path(const char *path)
{
    size_t slashes = 0;
    for (const char *at = path; *at; at++) {
        REQUIRE(*at > ' ' && *at <= '~' && *at != '#');
        slashes += *at == '/';
    }
    REQUIRE(slashes == (text_after(path, "/subjects/") ? 4 : 3));
    REQUIRE(!strstr(path, "/../") && strchr(path, '?') == strrchr(path, '?'));
}

static int get(struct schema_transport *transport, const char *path, struct schema_answer *answer,
               struct error *err)
{
    static const long statuses[] = { 200, 200, 404, 503 };
    struct fake *fake = CONTAINER_OF(transport, struct fake, transport);
    check_path(path);
    REQUIRE(!fake->has_failed && ++fake->gets <= SCHEMA_REFERENCES_MAX + 2);
    struct slice line = fuzz_take_line(&fake->answers);
    answer->status = line.size > 0 ? statuses[(uint8_t)line.data[0] % ARRAY_LENGTH(statuses)] : 0;
    fake->has_failed = answer->status == 0 || answer->status == 503;
    if (line.size == 0)
        return error_set(err, ERR_UNREACHABLE, "no connection");
    buffer_add_slice(&answer->body, slice_from(line, 1));
    return 0;
}

static int find(struct schema_source *source, const struct schema_id *id,
                const struct registered_schema **ret_schema, struct error *err)
{
    struct fake *fake = CONTAINER_OF(source, struct fake, source);
    REQUIRE(text_equal(id->text, fake->announced.text));
    int status = schema_fetch_through(&fake->transport, id, &fake->schema, err);
    *ret_schema = fake->schema;
    return status;
}

void fuzz(struct slice input)
{
    const struct kafka_header header = { HEADER_VALUE_SCHEMA, fuzz_take_line(&input) };
    const struct kafka_record record = { .value = fuzz_take_line(&input),
                                         .headers = &header,
                                         .header_count = header.value.size > 0 };
    struct fake fake = { { get, "http://registry" }, { .find = find }, .answers = input };
    format_find_schema(FORMAT_REGISTRY, &record, PART_VALUE, &fake.announced);

    AUTO_JSON struct json *value = NULL;
    struct error err = { 0 };
    int status = format_decode(FORMAT_REGISTRY, &fake.source, &record, PART_VALUE, &value, &err);
    bool lacks_answer = fake.gets > 0 && !fake.schema;
    REQUIRE(lacks_answer || !fake.has_failed);
    if (fuzz_accepted(status, &err, lacks_answer ? ERR_UNREACHABLE : ERR_INVALID_REQUEST))
        REQUIRE(value && !lacks_answer);
    registered_schema_release(fake.schema);
}
