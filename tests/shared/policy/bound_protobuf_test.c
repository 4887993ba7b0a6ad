/* for_each on Protobuf, whose JSON leaves an empty list out. */
#include "shared/policy/bound_record.h"
#include "tests/shared/decode/protobuf_notation.h"
#include "tests/support/test.h"

struct one_schema {
    struct schema_source source;
    struct registered_schema schema;
};

static int find(struct schema_source *source, const struct schema_id *id,
                const struct registered_schema **ret_schema, struct error *err)
{
    (void)id;
    (void)err;
    *ret_schema = &CONTAINER_OF(source, struct one_schema, source)->schema;
    return 0;
}

static const struct {
    const char *members, *fields;
    size_t count;
    const char *complaint;
} lists[] = {
    { "`for_each`:`/lineItems`", "1{} 1{}", 2, NULL },
    { "`for_each`:`/lineItems`", "", 0, NULL },
    { "`for_each`:`/value/lineItems`,`envelope`:true", "", 0, NULL },
    { "`for_each`:`/line_items`", "1{}", 0, "has nothing at /line_items" },
    { "`for_each`:`/value/line_items`,`envelope`:true", "", 0, "has nothing at /value/line_items" },
};

TEST_ROWS(an_empty_list_is_skipped_and_a_wrong_pointer_is_rejected, lists)
{
    struct error err;
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    ASSERT_OK(notation_parse(MESSAGE("M", FIELD("line_items", 1, REPEATED NAMED("M"))), NULL,
                             &schema, &err));
    struct one_schema schemas = { { .find = find }, { SCHEMA_PROTOBUF, .protobuf = schema } };

    AUTO_FREE char *text =
        string_format("{`unit`:`u`,`start`:`latest`,`format`:`registry`,%s}", row->members);
    AUTO_JSON struct json *policy = test_json(text);
    AUTO_FREE struct binding *binding = NULL;
    ASSERT_OK(binding_read(policy, &binding, &err));
    binding->schemas = &schemas.source;

    AUTO_FREE char *framed = string_format("x000000000700 %s", row->fields);
    AUTO_BUFFER struct buffer value = notation_bytes(framed);
    const struct kafka_record record = { "t", .value = buffer_slice(&value) };
    DONE(bound_record_done) struct bound_record bound = { 0 };
    if (row->complaint) {
        ASSERT_FAILS(bound_record_open(binding, &record, &bound, &err), ERR_INVALID_REQUEST,
                     row->complaint);
    } else {
        ASSERT_OK(bound_record_open(binding, &record, &bound, &err));
        ck_assert_uint_eq(bound.count, row->count);
        ck_assert_int_eq(bound.skip, row->count > 0 ? SKIP_NONE : SKIP_EMPTY_LIST);
    }
}
