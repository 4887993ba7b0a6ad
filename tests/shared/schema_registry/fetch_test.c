#include "shared/schema_registry/fetch.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/decode/format.h"
#include "tests/support/test.h"

#define ROOT "/schemas/ids/7"
#define INT_SCHEMA "`schema`: `\\`int\\``"
#define REFERENCE(subject) "{`name`: `n`, `subject`: `" subject "`, `version`: 1}"
#define PATH_OF(subject) "/subjects/" subject "/versions/1?deleted=true"
#define BYTES(literal) ((struct slice){ literal, sizeof(literal) - 1 })

/* A registry with prepared answers. To any other path it says that it has no such subject. */
static struct {
    struct {
        char *path, *body;
        long status;
    } answers[SCHEMA_REFERENCES_MAX + 2];
    size_t count, gets;
    struct registered_schema *schema;
} fake;

/* A backquote stands for a double quote. */
static void serve(const char *path, long status, const char *body)
{
    char *text = string_copy(body);
    for (char *at = text; (at = strchr(at, '`'));)
        *at = '"';
    fake.answers[fake.count].path = string_copy(path);
    fake.answers[fake.count].body = text;
    fake.answers[fake.count++].status = status;
}

static int get(struct schema_transport *transport, const char *path, struct schema_answer *answer,
               struct error *err)
{
    (void)transport;
    fake.gets++;
    size_t i = 0;
    while (i < fake.count && !text_equal(fake.answers[i].path, path))
        i++;
    answer->status = i < fake.count ? fake.answers[i].status : 404;
    buffer_add_text(&answer->body,
                    i < fake.count ? fake.answers[i].body : "{\"error_code\":40401}");
    return answer->status == 0 ? error_set(err, ERR_UNREACHABLE, "no connection") : 0;
}

static int find(struct schema_source *source, const struct schema_id *id,
                const struct registered_schema **ret_schema, struct error *err)
{
    (void)source;
    registered_schema_release(TAKE(fake.schema));
    if (schema_fetch_through(&(struct schema_transport){ get, "http://a" }, id, &fake.schema, err) <
        0)
        return -1;
    *ret_schema = fake.schema;
    return 0;
}

static int decode_as(enum format format, struct slice value, struct slice header,
                     struct json **ret_value, struct error *err)
{
    const struct kafka_record record = {
        .value = value,
        .headers = &(struct kafka_header){ HEADER_VALUE_SCHEMA, header },
        .header_count = 1,
    };
    return format_decode(format, &(struct schema_source){ .find = find }, &record, PART_VALUE,
                         ret_value, err);
}

/* The record has the schema 7, and the Avro of the number 21. */
static int decode(struct error *err)
{
    AUTO_JSON struct json *value = NULL;
    return decode_as(FORMAT_REGISTRY, BYTES("\0\0\0\0\7\x2A"), slice_of(NULL), &value, err);
}

static const struct {
    long status;
    const char *body, *message;
} outages[] = {
    { 0, "", "no connection" },
    { 500, "{`error_code`: 50001}", "HTTP 500; see the registry's log" },
    { 503, "{`error_code`: 40403}", "HTTP 503" },
    { 429, "", "HTTP 429" },
    { 401, "{`error_code`: 401}", "check the login" },
    { 403, "{`error_code`: 40301}", "check the login" },
    { 302, "", "no redirect is followed" },
    { 404, "<html>Not Found</html>", "is the URL of a schema registry" },
    { 404, "{`error_code`: 404}", "HTTP 404" },
    { 200, "<html>Please log in</html>", "not as its API says" },
    { 200, "{`schema`: 1}", "not as its API says" },
};

TEST_ROWS(only_the_registrys_own_answer_can_reject_a_record, outages)
{
    struct error err;
    serve(ROOT, row->status, row->body);
    ASSERT_FAILS(decode(&err), ERR_UNREACHABLE, row->message);
}

TEST_ROWS(an_outage_at_a_reference_rejects_nothing_either, outages)
{
    struct error err;
    serve(ROOT, 200, "{" INT_SCHEMA ", `references`: [" REFERENCE("a") "]}");
    serve(PATH_OF("a"), row->status, row->body);
    ASSERT_FAILS(decode(&err), ERR_UNREACHABLE, row->message);
}

static const struct {
    long status;
    const char *body, *message;
} unusable[] = {
    { 404, "{`error_code`: 40403}", "the schema registry does not have the schema 7" },
    { 200, "{`schema`: `{`}", "the schema 7 does not compile" },
    { 200, "{`schema`: ``, `schemaType`: `XML`}", "its type is XML" },
    { 200, "{`schema`: `\\`string\\``}", "does not fit its Avro schema 7" },
    { 200, "{`schema`: `{}`, `schemaType`: `JSON`}", "is not valid JSON" },
    { 200, "{" INT_SCHEMA ", `references`: [" REFERENCE("gone") "]}", "version 1 of gone, which" },
    { 200, "{" INT_SCHEMA ", `references`: [" REFERENCE("..") "]}", "lacks a valid subject" },
    { 200, "{" INT_SCHEMA ", `references`: [{`subject`: `a`}]}", "lacks a valid subject" },
    { 200, "{" INT_SCHEMA ", `references`: [" REFERENCE("ring") "]}", "a cycle through ring" },
};

TEST_ROWS(a_schema_that_is_missing_or_faulty_rejects_the_record, unusable)
{
    struct error err;
    serve(ROOT, row->status, row->body);
    serve(PATH_OF("ring"), 200, "{" INT_SCHEMA ", `references`: [" REFERENCE("ring") "]}");
    ASSERT_FAILS(decode(&err), ERR_INVALID_REQUEST, row->message);
}

#define RECORD(name, type)                                                                         \
    "`schema`: `{\\`type\\`: \\`record\\`, \\`name\\`: \\`" name "\\`, \\`fields\\`: "             \
    "[{\\`name\\`: \\`f\\`, \\`type\\`: \\`" type "\\`}]}`"

TEST(references_are_escaped_fetched_once_and_compiled_before_their_users)
{
    serve(ROOT, 200,
          "{" RECORD("C", "B") ", `references`: [" REFERENCE("b") "," REFERENCE("a/?é %") "]}");
    serve(PATH_OF("b"), 200, "{" RECORD("B", "A") ", `references`: [" REFERENCE("a/?é %") "]}");
    serve(PATH_OF("a%2F%3F%C3%A9%20%25"), 200, "{" RECORD("A", "int") "}");
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_OK(decode_as(FORMAT_REGISTRY, BYTES("\0\0\0\0\7\x2A"), slice_of(NULL), &value, &err));
    assert_json(value, "{`f`:{`f`:{`f`:21}}}");
    ck_assert_uint_eq(fake.gets, 3);
}

static const struct {
    int count;
    bool is_chain;
    const char *message;
} crowds[] = {
    { SCHEMA_REFERENCES_MAX, false, NULL },
    { SCHEMA_REFERENCES_MAX + 1, false, "refers to more than 256 schemas" },
    { SCHEMA_REFERENCE_DEPTH_MAX, true, NULL },
    { SCHEMA_REFERENCE_DEPTH_MAX + 1, true, "more than 32 deep" },
};

TEST_ROWS(references_have_limits, crowds)
{
    for (int i = 0; i <= row->count; i++) {
        AUTO_BUFFER struct buffer body = { 0 };
        int last = row->is_chain ? i + (i < row->count) : i == 0 ? row->count : i;
        buffer_add_text(&body, "{" INT_SCHEMA ", `references`: [");
        for (int next = i + 1; next <= last; next++)
            buffer_printf(&body, REFERENCE("s%d") "%s", next, next < last ? "," : "");
        buffer_add_text(&body, "]}");
        AUTO_FREE char *path = string_format(PATH_OF("s%d"), i);
        serve(i == 0 ? ROOT : path, 200, buffer_text(&body));
    }
    struct error err;
    if (row->message)
        ASSERT_FAILS(decode(&err), ERR_INVALID_REQUEST, row->message);
    else
        ASSERT_OK(decode(&err));
}

TEST(a_schema_has_a_limit_of_size)
{
    AUTO_FREE char *body =
        string_format("{`schema`: `%*s`}", (int)DECODER_SCHEMA_BYTES_MAX + 1, "");
    serve(ROOT, 200, body);
    struct error err;
    ASSERT_FAILS(decode(&err), ERR_INVALID_REQUEST, "more than 4194304 bytes");
}

#define GUID "\1\x01\x23\x45\x67\x89\xab\xcd\xef\x01\x23\x45\x67\x89\xab\xcd\xef"
#define GUID_PATH "/schemas/guids/01234567-89ab-cdef-0123-456789abcdef"
/* message A { int32 a = 1; }  message B { message C { int32 c = 1; } } */
#define PROTOBUF                                                                                   \
    "{`schemaType`: `PROTOBUF`, `schema`: `Ig4KAUESCQoBYRgBIAEoBSITCgFCGg4KAUMSCQoBYxgBIAEoBQ==`}"
#define ROW(value, header, outcome)                                                                \
    {                                                                                              \
        { value, sizeof(value) - 1 }, header, outcome                                              \
    }
#define HEADER(literal)                                                                            \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define NO_HEADER                                                                                  \
    {                                                                                              \
        0                                                                                          \
    }

static const struct {
    struct slice value, header;
    const char *outcome; /* JSON, or a part of the message. */
} frames[] = {
    ROW("\0\0\0\0\7\0\x08\5", NO_HEADER, "{`a`:5}"),
    ROW("\0\0\0\0\7\2\0\x08\5", NO_HEADER, "{`a`:5}"),
    ROW("\0\0\0\0\7\4\2\0\x08\5", NO_HEADER, "{`c`:5}"),
    ROW(GUID "\0\x08\5", NO_HEADER, "{`a`:5}"),
    ROW("\x08\5", HEADER(GUID "\4\2\0"), "{`c`:5}"),
    ROW("\x08\5", HEADER("\0\0\0\0\7\0"), "{`a`:5}"),
    ROW("", HEADER(GUID "\0"), "{}"),
    ROW("\0\0\0\1\0{\"n\": 1}", NO_HEADER, "{`n`:1}"),
    ROW("{\"n\": 1}", HEADER("\0\0\0\1\0"), "{`n`:1}"),

    ROW("", NO_HEADER, "wire format: it is empty"),
    ROW("\0\0\0\7", NO_HEADER, "it ends inside the id"),
    ROW("\x08\5", HEADER("\1\2"), "its header ends inside the id"),
    ROW("\0\x80\0\0\0", NO_HEADER, "2147483648, which is too large"),
    ROW("{\"n\": 1}", NO_HEADER, "0x7b, and not with 0 or 1; it would fit `format: json`"),
    ROW("order-1", NO_HEADER, "it would fit `format: text`"),
    ROW("\xff\xfe", NO_HEADER, "a serializer that uses the registry"),
    ROW("\0\0\0\0\7", NO_HEADER, "indexes after the schema's id are missing"),
    ROW("\0\0\0\0\7\4\2", NO_HEADER, "missing or broken"),
    ROW("\0\0\0\0\7\2\1", NO_HEADER, "missing or broken"),
    ROW("\0\0\0\0\7\2\x80\x80\x80\x80\x10", NO_HEADER, "missing or broken"),
    ROW("\0\0\0\0\7\x82\1", NO_HEADER, "65 message indexes, and the limit is 64"),
    ROW("\0\0\0\0\7\2\4", NO_HEADER, "does not fit its Protobuf schema 7"),
};

TEST_ROWS(the_schema_is_named_before_the_payload_or_in_a_header, frames)
{
    serve(ROOT, 200, "{`schemaType`: `PROTOBUF`, `schema`: `message A {}`}");
    serve(ROOT "?format=serialized", 200, PROTOBUF);
    serve(GUID_PATH, 200, "{`schemaType`: `PROTOBUF`, `schema`: `message A {}`}");
    serve(GUID_PATH "?format=serialized", 200, PROTOBUF);
    serve("/schemas/ids/256", 200,
          "{`schemaType`: `JSON`, `schema`: `{}`, `references`: [" REFERENCE("x") "]}");
    AUTO_JSON struct json *value = NULL;
    struct error err;
    if (*row->outcome == '{') {
        ASSERT_OK(decode_as(FORMAT_REGISTRY, row->value, row->header, &value, &err));
        assert_json(value, row->outcome);
    } else {
        ASSERT_FAILS(decode_as(FORMAT_REGISTRY, row->value, row->header, &value, &err),
                     ERR_INVALID_REQUEST, row->outcome);
    }
}

TEST(a_framed_record_on_a_json_topic_is_told_the_format)
{
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(decode_as(FORMAT_JSON, BYTES("\0\0\0\0\7{}"), slice_of(NULL), &value, &err),
                 ERR_INVALID_REQUEST,
                 "the schema 7 of a schema registry; if so, give the topic `format: registry`");
    ASSERT_FAILS(decode_as(FORMAT_JSON, BYTES("\x2A"), BYTES(GUID), &value, &err),
                 ERR_INVALID_REQUEST, "`format: registry`");
    ASSERT_FAILS(decode_as(FORMAT_JSON, BYTES("{broken"), slice_of(NULL), &value, &err),
                 ERR_INVALID_REQUEST, "not valid JSON");
    ck_assert_ptr_null(strstr(err.message, "registry"));
}
