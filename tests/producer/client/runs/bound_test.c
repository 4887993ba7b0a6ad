#include "producer/client/runs/bound.h"

#include "tests/support/test.h"

#define PLAIN "{`unit`: `charge`}"
#define KEYED "{`unit`: `charge@3`, `idempotency_key_from`: `/id`}"
#define PICKY "{`unit`: `charge`, `when`: {`/state`: `new`}, `input_from`: `/order`}"
#define TEXT "{`unit`: `charge`, `format`: `text`}"
#define BYTES "{`unit`: `charge`, `format`: `bytes`}"
#define ROUTED                                                                                     \
    "{`envelope`: true, `idempotency_key_from`: [`/key`, `/value/n`], `routes`: ["                 \
    "{`when`: {`/value/n`: 1}, `unit`: `charge`}, {`when`: {`/value/n`: 2}, `unit`: `refund`}]}"

static int encode(const char *binding, const char *request_text, struct buffer *value,
                  struct error *err)
{
    AUTO_JSON struct json *document = test_json(binding);
    AUTO_JSON struct json *request = test_json(request_text);
    char topic[] = "orders";
    json_put_string(document, "start", "latest");
    AUTO_FREE struct binding *bound = NULL;
    ck_assert_int_eq(binding_read(document, &bound, err), 0);
    const struct policy policy = { topic, document, .binding = bound };
    struct bound_input input = { 0 };
    int status = bound_encode(&policy, request, "ada", &input, err);
    *value = input.value;
    return status;
}

static const struct {
    const char *binding, *request, *value;
} sent[] = {
    { PLAIN, "{`run_id`: `r`, `dry_run`: true, `labels`: null}", "{}" },
    { PLAIN, "{`unit`: `charge`, `input`: {`b`: 1.0, `a`: 2}}", "{\"b\":1.0,\"a\":2}" },
    { KEYED, "{`unit`: `charge`, `input`: {`id`: 17}}", "{\"id\":17}" },
    { KEYED, "{`unit`: `charge@3`, `input`: {`id`: 17}, `idempotency_key`: `17`}", "{\"id\":17}" },
    { PICKY, "{`input`: {`state`: `new`, `order`: {}}}", "{\"state\":\"new\",\"order\":{}}" },
    { TEXT, "{`input`: {`text`: `a b`}}", "a b" },
    { TEXT, "{`input`: {`text`: ``}}", "" },
    { BYTES, "{`input`: {`base64`: `/w==`}}", "\xff" },
    { ROUTED, "{`input`: {`n`: 2}}", "{\"n\":2}" },
    { ROUTED, "{`unit`: `refund`, `input`: {`n`: 2}}", "{\"n\":2}" },
};

TEST_ROWS(the_record_is_the_input_as_it_was_given, sent)
{
    AUTO_BUFFER struct buffer value = { 0 };
    struct error err;
    ASSERT_OK(encode(row->binding, row->request, &value, &err));
    ck_assert_str_eq(buffer_text(&value), row->value);
}

static const struct {
    const char *binding, *request, *message;
} refused[] = {
    { PLAIN, "{`unit`: `refund`}", "cannot run refund" },
    { PLAIN, "{`unit`: `charge@3`}", "cannot run charge@3" },
    { KEYED, "{`unit`: `charge@2`, `input`: {`id`: 1}}", "cannot run charge@2" },
    { PLAIN, "{`exec`: {`argv`: [`true`]}}", "cannot have `exec`" },
    { PLAIN, "{`id`: 17}", "give the whole record as `input`" },
    { PLAIN, "{`input_blob`: `0`}", "cannot be a blob" },
    { PLAIN, "{`idempotency_key`: `k`}", "give a run id" },
    { KEYED, "{`input`: {`id`: 1}, `idempotency_key`: `2`}", "what the record has at /id" },
    { KEYED, "{`input`: {}}", "a string or a number at /id" },
    { PICKY, "{`input`: {`state`: `old`, `order`: {}}}", "would skip this record" },
    { PICKY, "{`input`: {`state`: `new`}}", "at /order" },
    { PLAIN, "7", "not a number" },
    { TEXT, "{`input`: {`text`: `a`, `n`: 1}}", "give the input {\"text\"" },
    { BYTES, "{`input`: {`base64`: `*`}}", "give the input {\"base64\"" },
    { ROUTED, "{`unit`: `charge`, `input`: {`n`: 2}}", "this record goes to refund" },
    { ROUTED, "{`input`: {`n`: 3}}", "matches no route. The input is the envelope's `value`" },
    { ROUTED, "{`input`: {`n`: 1}, `idempotency_key`: `1`}", "at [\"/key\",\"/value/n\"]" },
};

TEST_ROWS(what_the_binding_would_not_honour_is_refused, refused)
{
    AUTO_BUFFER struct buffer value = { 0 };
    struct error err;
    ASSERT_FAILS(encode(row->binding, row->request, &value, &err), ERR_USAGE, row->message);
    assert_contains(err.message, "orders is bound to the unit");
}
