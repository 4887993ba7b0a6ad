#include "shared/record/context.h"

#include <string.h>

#include "tests/support/test.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define SPAN "b7ad6b7169203331"
#define SOUND "00-" TRACE "-" SPAN "-01"

static struct context context_of(const struct kafka_header *headers, size_t count)
{
    struct context context = { 0 };
    context_read_headers(&(struct kafka_record){ .headers = headers, .header_count = count },
                         &context);
    return context;
}

static const struct {
    const char *given, *kept;
} parents[] = {
    { SOUND, SOUND },
    { " " SOUND "\t", SOUND },
    { "01-" TRACE "-" SPAN "-01-more", SOUND },
    { "01-" TRACE "-" SPAN "-01more", "" },
    { SOUND "-more", "" },
    { "ff-" TRACE "-" SPAN "-01", "" },
    { "00-00000000000000000000000000000000-" SPAN "-01", "" },
    { "00-" TRACE "-0000000000000000-01", "" },
    { "00-" TRACE "-B7AD6B7169203331-01", "" },
    { "00-" TRACE "_" SPAN "-01", "" },
    { "00-" TRACE "-" SPAN "-0", "" },
    { NULL, "" },
};

TEST_ROWS(only_a_sound_traceparent_is_kept, parents)
{
    const struct kafka_header headers[] = { { "traceparent", slice_of(row->given) },
                                            { "tracestate", slice_of("a=b") } };
    DONE(context_done) struct context context = context_of(headers, ARRAY_LENGTH(headers));
    ck_assert_str_eq(context.traceparent, row->kept);
    ck_assert_pstr_eq(context.tracestate, *row->kept ? "a=b" : NULL);
}

static const struct {
    size_t size;
    char byte;
    bool is_state, is_id;
} fillings[] = {
    { 0, 'a', false, false },
    { TRACESTATE_BYTES_MAX, 'a', true, true },
    { TRACESTATE_BYTES_MAX + 1, 'a', false, true },
    { EVENT_ATTRIBUTE_BYTES_MAX, 'a', false, true },
    { EVENT_ATTRIBUTE_BYTES_MAX + 1, 'a', false, false },
    { 1, '\n', false, true },
    { 1, '\xff', false, false },
};

TEST_ROWS(a_state_and_an_attribute_have_their_limits, fillings)
{
    char text[EVENT_ATTRIBUTE_BYTES_MAX + 1];
    memset(text, row->byte, sizeof text);
    const struct kafka_header headers[] = {
        { "ce_traceparent", slice_of(SOUND) }, { "ce_tracestate", { text, row->size } },
        { "ce_specversion", slice_of("1.0") }, { "ce_id", { text, row->size } },
        { "ce_source", slice_of("/shop") },    { "ce_type", slice_of("placed") },
    };
    DONE(context_done) struct context context = context_of(headers, ARRAY_LENGTH(headers));
    ck_assert_str_eq(context.traceparent, SOUND);
    ck_assert_int_eq(context.tracestate != NULL, row->is_state);
    ck_assert_int_eq(context.event != NULL, row->is_id);
}

#define NAMED "`id`: `17`, `source`: `/shop`, `type`: `placed`"

static const struct {
    const char *envelope, *message;
} refusals[] = {
    { "{`specversion`: `0.3`, " NAMED ", `data`: {}}", "specversion" },
    { "{`specversion`: 1.0, " NAMED ", `data`: {}}", "specversion" },
    { "{`specversion`: `1.0`, `id`: 17, `source`: `/shop`, `type`: `t`, `data`: {}}", "an id" },
    { "{`specversion`: `1.0`, " NAMED "}", "in `data`" },
    { "{`specversion`: `1.0`, " NAMED ", `data_base64`: `!`}", "in `data`" },
    { "{`specversion`: `1.0`, " NAMED ", `data`: ``}", "not valid JSON" },
};

TEST_ROWS(an_unsound_envelope_is_refused, refusals)
{
    AUTO_JSON struct json *envelope = test_json(row->envelope);
    AUTO_JSON struct json *data = NULL;
    struct error err;
    ASSERT_FAILS(context_unwrap(envelope, &data, &err), ERR_INVALID_REQUEST, row->message);
}

TEST(the_key_of_an_event_never_changes)
{
    AUTO_JSON struct json *envelope = test_json("{" NAMED "}");
    DONE(context_done) struct context context = { 0 };
    context_read_envelope(envelope, &context);
    AUTO_FREE char *key = context_event_key(&context);
    ck_assert_str_eq(key,
                     "cloudevent-afe83ac990aead4e6672a359fb5b5ea9a11a60def9dd82c5551860e256b54242");
}
