#include "shared/record/request.h"

#include <string.h>

#include "shared/record/topics.h"
#include "tests/support/test.h"

#define AUTO_REQUEST DONE(request_done)
#define BLOB "`e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855`"

/* A backquote stands for a double quote. */
static int decode(const char *text, struct request *request, struct error *err)
{
    AUTO_FREE char *quoted = string_copy(text);
    for (char *quote = quoted; (quote = strchr(quote, '`'));)
        *quote = '"';
    return request_decode(slice_of(quoted), request, err);
}

static const struct {
    const char *text, *message;
} refusals[] = {
    { " \n", "the request is empty" },
    { "{`unit`:", "not valid JSON" },
    { "{`unit`:`a`,`unit`:`b`}", "not valid JSON" },
    { "[]", "not an array" },
    { "{}", "exactly one of unit" },
    { "{`unit`:`a`,`inline`:{`source`:`1`}}", "exactly one of unit" },
    { "{`unit`:`a`,`inptu`:{}}", "/inptu: unknown key; did you mean \"input\"?" },
    { "{`unit`:`a`,`schema`:`runfleet.request/2`}", "/schema: must be runfleet.request/1" },
    { "{`unit`:` `}", "/unit: must not be blank" },
    { "{`unit`:`a`,`input`:[]}", "/input: must be an object" },
    { "{`unit`:`a`,`run_id`:7}", "/run_id: must be a string in quotes" },
    { "{`unit`:`a`,`idempotency_key`:`\\u0000`}", "/idempotency_key: must not hold a NUL" },
    { "{`unit`:`a\\ud83d`}", "/unit: holds half of a surrogate pair" },
    { "{`unit`:`a`,`run_id`:`\\ud83d`}", "/run_id: holds half of a surrogate pair" },
    { "{`unit`:`a`,`labels`:{`\\ud83d`:``}}", "/labels: a name holds half of a surrogate pair" },
    { "{`unit`:`a`,`files`:[{`path`:`\\ud83d`,`text`:``}]}", "holds half of a surrogate pair" },
    { "{`exec`:{`argv`:[`ls`,`\\udc00`]}}", "/exec: holds half of a surrogate pair" },
    { "{`inline`:{`source`:`'\\ud83d'`}}", "/inline: holds half of a surrogate pair" },
    { "{`unit`:`a`,`limits`:{`timeout`:1}}", "did you mean \"timeout_seconds\"?" },
    { "{`unit`:`a`,`limits`:{`cpu_cores`:0}}", "/limits/cpu_cores: must be a number above 0" },
    { "{`unit`:`a`,`limits`:{`memory_mb`:1.5}}", "/limits/memory_mb: must be a whole number" },
    { "{`unit`:`a`,`limits`:{`network_access`:2}}", "must be true or false" },
    { "{`unit`:`a`,`deadline`:`2030-01-31T12:00:00`}", "/deadline: must be a time with its zone" },
    { "{`unit`:`a`,`deadline`:`soon`}", "/deadline: must be a time" },
    { "{`unit`:`a`,`labels`:{`n`:1}}", "/labels/n: must be a string" },
    { "{`unit`:`a`,`labels`:[`n`]}", "/labels: must be an object" },
    { "{`inline`:{}}", "/inline/source: is required" },
    { "{`exec`:{}}", "exactly one of argv and shell" },
    { "{`exec`:{`argv`:[`ls`],`shell`:`ls`}}", "exactly one of argv and shell" },
    { "{`exec`:{`argv`:[]}}", "must start with a program" },
    { "{`exec`:{`argv`:[``]}}", "must start with a program" },
    { "{`exec`:{`argv`:[`ls`,`\\u0000`]}}", "/exec/argv/1: must not hold a NUL" },
    { "{`exec`:{`shell`:`ls`,`env`:{`A=B`:``}}}", "cannot be a variable's name" },
    { "{`exec`:{`shell`:`ls`,`env`:{``:``}}}", "cannot be a variable's name" },
    { "{`exec`:{`shell`:`ls`,`env`:{`\\u0000`:``}}}", "cannot be a variable's name" },
    { "{`unit`:`a`,`workspace`:``}", "/workspace: must not be blank" },
    { "{`unit`:`a`,`input_blob`:`e3b0`}", "/input_blob: must be a SHA-256" },
    { "{`unit`:`a`,`input_blob`:" BLOB ",`input`:{`a`:1}}", "give only one of them" },
    { "{`unit`:`a`,`live`:`yes`}", "/live: must be an object" },
    { "{`unit`:`a`,`live`:{`stdin`:true}}", "can have stdin or a terminal" },
    { "{`unit`:`a`,`live`:{`terminal`:true}}", "can have stdin or a terminal" },
    { "{`exec`:{`shell`:`ls`},`live`:{`terminal`:true,`rows`:1001}}", "at most 1000 rows" },
    { "{`exec`:{`shell`:`ls`},`live`:{`terminal`:true,`columns`:0}}", "/live/columns: must be" },
    { "{`unit`:`a`,`mounts`:[{`source`:`a`,`target`:`/a`}]}", "/mounts: a source must be" },
    { "{`unit`:`a`,`mounts`:[{`source`:`/a`,`target`:`/usr/a`}]}", "nothing can be mounted" },
    { "{`unit`:`a`,`secrets`:{`A=`:`a`}}", "cannot be a variable's name" },
    { "{`unit`:`a`,`secrets`:{`A`:`../a`}}", "cannot name a secret" },
};

TEST_ROWS(a_refusal_names_the_place_and_the_cause, refusals)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_FAILS(decode(row->text, &request, &err), ERR_INVALID_REQUEST, row->message);
}

/* As many letters as `limit` may stand between the two parts. */
static const struct {
    const char *before, *after;
    size_t limit;
    const char *message;
} sizes[] = {
    { "{`unit`:`a`,`run_id`:`", "`}", REQUEST_ID_BYTES_MAX, "/run_id: has 257 bytes" },
    { "{`unit`:`a`,`idempotency_key`:`", "`}", REQUEST_ID_BYTES_MAX, "has 257 bytes" },
    { "{`unit`:`a`,`labels`:{`n`:`", "`}}", 256, "/labels/n: has 257 bytes" },
    { "{`unit`:`a`,`labels`:{`", "`:``}}", 256, "a name has more than 256 bytes" },
    { "{`inline`:{`source`:`", "`}}", RECORD_BYTES_MAX - 24, "send less input" },
};

TEST_ROWS(a_size_limit_is_exact, sizes)
{
    for (size_t excess = 0; excess < 2; excess++) {
        AUTO_FREE char *filler = memory_zeroed(row->limit + 2, 1);
        memset(filler, 'x', row->limit + excess);
        AUTO_FREE char *text = string_format("%s%s%s", row->before, filler, row->after);
        AUTO_REQUEST struct request request = { 0 };
        struct error err;
        if (excess == 0)
            ASSERT_OK(decode(text, &request, &err));
        else
            ASSERT_FAILS(decode(text, &request, &err), ERR_INVALID_REQUEST, row->message);
    }
}

static const struct {
    const char *text, *run_id;
    bool has_labels;
} traces[] = {
    { "{`run_id`:`r`,`labels`:{`a`:`b`}}", "r", true },
    { "{`run_id`:` `,`labels`:{`a`:`b`}}", NULL, true },
    { "{`run_id`:`r`,`labels`:{`a`:1}}", "r", false },
    { "{`run_id`:`r`,`labels`:{`a`:`b`},`run_id_prefix`:`x`,`labels2`:{}}", "r", true },
};

TEST_ROWS(a_refused_request_keeps_a_sound_run_id_and_labels, traces)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ck_assert_int_eq(decode(row->text, &request, &err), -1);
    ck_assert_pstr_eq(request.run_id, row->run_id);
    ck_assert_int_eq(request.labels != NULL, row->has_labels);
}

TEST(null_means_absent_and_a_byte_order_mark_is_skipped)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(decode("\xEF\xBB\xBF{`unit`:`a`,`exec`:null,`input`:null,`run_id`:null}\r\n",
                     &request, &err));
    ck_assert_int_eq(request.kind, KIND_UNIT);
    assert_json(request.input, "{}");
    ck_assert(!request.run_id && !request.idempotency_key && !request.refuses_network);
    ck_assert_int_eq(request.deadline_ms, INT64_MAX);
}

TEST(limits_may_be_typed_loosely_and_input_is_left_alone)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(decode("{`unit`:`a@3`,`input`:{`z`:1.10,`a`:`30`,`n`:null},`idempotency_key`:`k`,"
                     "`limits`:{`timeout_seconds`:`1.5`,`memory_mb`:64.0,`network_access`:`no`},"
                     "`deadline`:`2030-01-31 13:00+01:00`}",
                     &request, &err));
    ck_assert_str_eq(request.unit_id, "a");
    ck_assert_int_eq(request.unit_version, 3);
    ck_assert_str_eq(request.idempotency_key, "k");
    assert_json(request.input, "{`z`:1.10,`a`:`30`,`n`:null}");
    AUTO_JSON struct json *limits = limits_to_json(&request.limits);
    assert_json(limits, "{`timeout_seconds`:1.5,`memory_mb`:64}");
    ck_assert(request.refuses_network);
    ck_assert_int_eq(request.deadline_ms, 1896091200000);
}

static const struct {
    const char *text;
    struct liveness live;
} lives[] = {
    { "null", { false, false, 0, 0 } },
    { "false", { false, false, 0, 0 } },
    { "true", { true, false, 0, 0 } },
    { "{`stdin`:true,`rows`:5}", { true, true, 0, 0 } },
    { "{`terminal`:true}", { true, true, 24, 80 } },
    { "{`terminal`:true,`stdin`:false,`rows`:1000,`columns`:1}", { true, true, 1000, 1 } },
};

TEST_ROWS(a_terminal_has_a_size_and_takes_input, lives)
{
    AUTO_FREE char *text = string_format("{`exec`:{`shell`:`ls`},`live`:%s}", row->text);
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(decode(text, &request, &err));
    ck_assert_int_eq(request.live.is_wanted, row->live.is_wanted);
    ck_assert_int_eq(request.live.has_stdin, row->live.has_stdin);
    ck_assert_int_eq(request.live.rows, row->live.rows);
    ck_assert_int_eq(request.live.columns, row->live.columns);
}

static const struct {
    const char *reference, *id;
    int64_t version;
} references[] = {
    { "a", "a", 0 },     { "a@12", "a", 12 },   { "a@b@2", "a@b", 2 },   { "a@", "a@", 0 },
    { "a@0", "a@0", 0 }, { "a@-1", "a@-1", 0 }, { "a@new", "a@new", 0 },
};

TEST_ROWS(only_a_positive_number_is_a_version, references)
{
    int64_t version = -7;
    AUTO_FREE char *id = request_split_unit(row->reference, &version);
    ck_assert_str_eq(id, row->id);
    ck_assert_int_eq(version, row->version);
}

/* Stored receipts hold the digests below, so they must never change. They were computed with
 * Python's hashlib and json, not with the code under test. */
static const struct {
    const char *text, *digest;
} hashes[] = {
    { "{`unit`:`charge`}", "2ff577b24d8cf76f0cfdf451c69203eab9960326008b2ed80c1c74ddaa13f8ba" },
    { "{`unit`:`charge@2`,`input`:{},`run_id`:`r`,`idempotency_key`:`k`,`labels`:{`a`:`b`},"
      "`limits`:{`memory_mb`:1},`deadline`:`2030-01-31T12:00:00Z`}",
      "2ff577b24d8cf76f0cfdf451c69203eab9960326008b2ed80c1c74ddaa13f8ba" },
    { "{`unit`:`charge`,`input`:{`b`:[1.00,`\\u00e9`],`a`:9007199254740993}}",
      "96354869bd03b0f9116998bd2bc315b61b038d6c996a2967890a1b976b084e84" },
    { "{`inline`:{`source`:`print(1)`}}",
      "aa312a8f1b5bac14a2570afcc2e48bebfdd7be04fd5f316d53b6627e1c3996fe" },
    { "{`exec`:{`cwd`:`/tmp`,`argv`:[`ls`,`-l`],`stdin`:null}}",
      "b27fc984654b56feb053e3f46d83503922f8b6688c547b3a7bb3140bcd9cd897" },
    { "{`unit`:`charge`,`collect`:{`globs`:[`*`]},`live`:true,`large_output`:true,`files`:null,"
      "`workspace`:null,`input_blob`:null,`mounts`:null,`secrets`:null}",
      "2ff577b24d8cf76f0cfdf451c69203eab9960326008b2ed80c1c74ddaa13f8ba" },
    { "{`unit`:`charge`,`workspace`:`w`,`files`:[{`text`:`é`,`path`:`a`}],`input_blob`:" BLOB "}",
      "056d9d02d7fb65ea0e248f7e3d2be67f9dbcf6a4a9e433c52ab69f23b015da59" },
    { "{`unit`:`charge`,`secrets`:{`K`:`k`},`mounts`:[{`source`:`/a`,`target`:`/b`}]}",
      "1e5294540e36f3a2bb986274b36c64f7ec06ab0d2939999c78973486f9181140" },
    { "{`code`:{`blocks`:[{`language`:`sh`,`code`:`ls`}]}}",
      "c77be376e08b917cc83115f5a4ce3bedbd3355d4ffea5787bb496c2b8414bc27" },
    { "{`tool`:{`name`:`shell`,`arguments`:{`command`:`ls`}}}",
      "537109a76965abf2975b6c48e54ba4ac19a0a3e6fdcdbe9d4168ae955c7e6f32" },
};

static struct digest hash_of(const char *text)
{
    AUTO_REQUEST struct request request = { 0 };
    struct error err;
    ASSERT_OK(decode(text, &request, &err));
    return request_hash(&request);
}

TEST_ROWS(the_request_hash_is_pinned, hashes)
{
    struct digest hash = hash_of(row->text);
    ck_assert_str_eq(hash.text, row->digest);
}

TEST(the_request_hash_tells_apart_numbers_that_share_a_double)
{
    struct digest one = hash_of("{`unit`:`a`,`input`:{`n`:0.1}}");
    struct digest other = hash_of("{`unit`:`a`,`input`:{`n`:0.10000000000000000001}}");
    ck_assert_str_ne(one.text, other.text);
}

static const struct {
    const char *unit_id, *key, *digest;
} operations[] = {
    { "charge", "order-1", "997f551cac07b6cf5620d073a6587a834f00653312ee1d5beb831a1adf2c5b4f" },
    { NULL, "order-1", "bcaa3f31678ffca5666db139b78d1ff28edb4c2cdd8bcd6eac52e3ab51c60927" },
    { "", "order-1", "4852c8ec2fa9e683cbd68d4817e6b02d9b0301bd4b4b80d6edcf93812a3dd751" },
    { "charge", "é\"", "c8ab7ddca5679372063beeef7a0ee04411fb69270867ac7cf294cc9b4cd79431" },
};

TEST_ROWS(the_operation_key_is_pinned, operations)
{
    struct digest key = request_operation_key("shop", row->unit_id, row->key);
    ck_assert_str_eq(key.text, row->digest);
}
