#include "shared/audit/verify.h"

#include <string.h>

#include "shared/audit/chain.h"
#include "shared/base/text.h"
#include "tests/support/test.h"

/* A trail is spelled with a character for each record:
 *
 *   012345  one chain: two events, a seal, two events, a seal
 *   e       another record 1          t  record 2 with its time changed
 *   u       record 5 by a stranger    b  record 5 with its time changed
 *   AB      a later chain and its seal, which abandon the first after record 2
 *   CD      likewise, after record 5
 *   EF      likewise, before record 0
 *   v       record 5 by the same key at another time
 *   x       not a record              f  a record 2 that follows from e */
struct stock {
    struct key *key;
    struct buffer records[128];
};

static struct buffer add_event(struct chain *chain, const char *name, const struct chain *abandoned)
{
    AUTO_JSON struct json *event = audit_event_new(name, 0);
    if (abandoned)
        json_append(json_add(event, "abandons", json_new_array()), chain_describe(abandoned));
    AUTO_FREE char *text = json_print(event, JSON_COMPACT);
    return chain_add(chain, slice_of(text));
}

static void add_successor(struct stock *stock, size_t name, const struct chain *abandoned)
{
    struct chain chain = { .id = { "ffffffffffffffffffffffffffffffff" } };
    stock->records[name] = add_event(&chain, "chain_restarted", abandoned);
    stock->records[name + 1] = chain_seal(&chain, stock->key, 0);
}

static void add_backdated(struct stock *stock, size_t name, size_t original)
{
    buffer_add_slice(&stock->records[name], buffer_slice(&stock->records[original]));
    strstr(stock->records[name].data, "\"1970-")[3] = '6';
}

static struct stock stock_new(void)
{
    struct stock stock = { .key = key_generate() };
    AUTO(key_free) struct key *stranger = key_generate();
    struct chain chain = { .id = { "0123456789abcdef0123456789abcdef" } };
    add_successor(&stock, 'E', &chain);
    stock.records['0'] = add_event(&chain, "started", NULL);
    struct chain fork = chain;
    stock.records['e'] = add_event(&fork, "forged", NULL);
    stock.records['f'] = add_event(&fork, "forged", NULL);
    stock.records['1'] = add_event(&chain, "finished", NULL);
    stock.records['2'] = chain_seal(&chain, stock.key, 0);
    add_successor(&stock, 'A', &chain);
    stock.records['3'] = add_event(&chain, "started", NULL);
    stock.records['4'] = add_event(&chain, "finished", NULL);
    fork = chain;
    stock.records['u'] = chain_seal(&fork, stranger, 0);
    fork = chain;
    stock.records['v'] = chain_seal(&fork, stock.key, 1);
    stock.records['5'] = chain_seal(&chain, stock.key, 0);
    add_successor(&stock, 'C', &chain);
    add_backdated(&stock, 't', '2');
    add_backdated(&stock, 'b', '5');
    buffer_add_text(&stock.records['x'], "{\"schema\":");
    return stock;
}

static void stock_done(struct stock *stock)
{
    key_free(stock->key);
    for (size_t i = 0; i < ARRAY_LENGTH(stock->records); i++)
        buffer_done(&stock->records[i]);
}

static struct json *feed(struct verifier *verifier, const struct stock *stock, const char *trail)
{
    for (; *trail; trail++)
        verifier_add(verifier, buffer_slice(&stock->records[(size_t)*trail]),
                     (struct place){ -1, *trail });
    return verifier_report(verifier);
}

static struct json *verify(struct stock *stock, const char *trail)
{
    struct keyring ring = { .keys = &stock->key, .count = 1 };
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&ring);
    return feed(verifier, stock, trail);
}

static int64_t count(const struct json *report, const char *key)
{
    return json_integer(json_get(report, key), -1);
}

/* A finding is NAME SEQ@PLACE, then "!" for a fault or "?" for what is unproven. */
static const struct {
    const char *trail;
    bool verified;
    int64_t sealed;
    const char *findings;
} trails[] = {
    { "012345", true, 6, "" },
    { "", false, 0, "" },
    { "0e2345", false, 3, "edited 1@e!" },
    { "01t345", false, 0, "bad_signature 2@t!edited 2@t!" },
    { "02345", false, 3, "removed 1@2!" },
    { "01245", false, 3, "removed 3@4!" },
    { "012435", false, 6, "reordered 4@4!" },
    { "041235", false, 6, "reordered 4@4!" },
    { "01e2345", false, 6, "inserted 1@e!" },
    { "0e12345", false, 3, "inserted 1@e!" },
    { "012345e", false, 6, "inserted 1@e!" },
    { "0f12345", false, 6, "inserted 2@f!" },
    { "012345ef", false, 6, "forked 1@e!" },
    { "012345v", false, 6, "forked 5@v!" },
    { "01234v5", false, 6, "forked 5@5!" },
    { "01234u", false, 3, "unknown_key 5@u!" },
    { "01234b", false, 3, "bad_signature 5@b!" },
    { "012x345", false, 6, "unreadable -1@x!" },
    { "345", true, 3, "start_missing 0@3?" },
    { "01234", true, 3, "unsealed 3@4?" },
    { "01", false, 0, "unsealed 0@1?" },
    { "012AB", true, 5, "" },
    { "01234AB", true, 5, "abandoned 3@4?" },
    { "AB01245", true, 5, "abandoned 3@5?" },
    { "0234AB", false, 2, "removed 1@2!abandoned 3@4?" },
    { "01234bAB", false, 5, "bad_signature 5@b!abandoned 3@b?" },
    { "01245A", false, 3, "removed 3@4!unsealed 0@A?" },
    { "012CD", false, 5, "truncated 3@2!" },
    { "2EF", true, 3, "abandoned 0@2?" },
    { "2AB", true, 3, "start_missing 0@2?" },
    { "CD", true, 2, "start_missing 0@-?" },
    { "01234vCD", false, 8, "edited 5@v!" },
};

TEST_ROWS(a_report_says_what_happened_to_a_trail_and_where, trails)
{
    DONE(stock_done) struct stock stock = stock_new();
    AUTO_JSON struct json *report = verify(&stock, row->trail);
    AUTO_BUFFER struct buffer findings = { 0 };
    int64_t faults = 0;
    JSON_FOR_EACH(finding, json_get(report, "findings")) {
        bool is_fault = text_equal(json_get_string(finding, "severity"), "fault");
        faults += is_fault;
        if (!text_equal(json_get_string(finding, "finding"), "end_missing"))
            buffer_printf(&findings, "%s %d@%c%c", json_get_string(finding, "finding"),
                          (int)count(finding, "seq"),
                          (int)json_integer(json_get(finding, "line"), '-'), is_fault ? '!' : '?');
    }
    ck_assert_str_eq(buffer_text(&findings), row->findings);
    ck_assert_int_eq(json_is_true(json_get(report, "verified")), row->verified);
    ck_assert_int_eq(count(report, "sealed_records"), row->sealed);
    ck_assert_int_eq(count(report, "records"), (int64_t)strlen(row->trail));
    ck_assert_int_eq(count(report, "faults"), faults);
}

TEST(an_exact_repeat_is_counted_and_is_no_fault)
{
    DONE(stock_done) struct stock stock = stock_new();
    AUTO_JSON struct json *report = verify(&stock, "01212345CD");
    json_free(json_remove(report, "findings"));
    assert_json(report, "{`verified`:true,`chains`:2,`records`:10,`sealed_records`:8,"
                        "`repeats`:2,`faults`:0,`unproven`:1,`starts_missing`:0}");
}

static const struct {
    const char *trail, *finding;
} since_checkpoint[] = {
    { "012345", "end_missing" }, { "012", "truncated" },  { "345", "truncated" },
    { "01234v", "edited" },      { "", "chain_missing" },
};

TEST_ROWS(a_checkpoint_proves_what_was_cut_since, since_checkpoint)
{
    DONE(stock_done) struct stock stock = stock_new();
    struct keyring ring = { .keys = &stock.key, .count = 1 };
    AUTO(verifier_free) struct verifier *before = verifier_new(&ring);
    AUTO(verifier_free) struct verifier *after = verifier_new(&ring);
    json_free(feed(before, &stock, "012345"));
    AUTO_JSON struct json *checkpoint = verifier_checkpoint(before, 0);
    struct error err;
    ASSERT_OK(verifier_expect(after, checkpoint, &err));

    AUTO_JSON struct json *report = feed(after, &stock, row->trail);
    ck_assert_str_eq(json_string(json_at(report, "/findings/0/finding")), row->finding);
    ck_assert(json_is_true(json_get(report, "verified")) == text_equal(row->trail, "012345"));
}

static void note_evidence(const struct audit_entry *entry, bool is_evidence, void *context)
{
    buffer_printf(context, "%c%c", (int)entry->place.offset, is_evidence ? '+' : '-');
}

static void note_nothing(const struct audit_entry *entry, bool is_evidence, void *context)
{
    (void)entry, (void)is_evidence, (void)context;
}

static const struct {
    const char *trail, *told;
} witnessed[] = {
    { "0120345", "0+1+3+4+" },
    { "01234", "0+1+3-4-" },
    { "0e2345", "0-e-3+4+" },
    { "01234u", "0+1+3-4-" },
};

TEST_ROWS(only_what_leads_to_a_good_seal_is_evidence, witnessed)
{
    DONE(stock_done) struct stock stock = stock_new();
    struct keyring ring = { .keys = &stock.key, .count = 1 };
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&ring);
    AUTO_BUFFER struct buffer told = { 0 };
    verifier_set_witness(verifier, note_evidence, &told);
    json_free(feed(verifier, &stock, row->trail));
    ck_assert_str_eq(buffer_text(&told), row->told);
}

/* Long enough that the first digests have left memory, and the first seals have been checked. */
TEST(a_repeat_is_told_from_a_rival_however_long_ago_the_first_came)
{
    AUTO(key_free) struct key *key = key_generate();
    struct keyring ring = { .keys = &key, .count = 1 };
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&ring);
    struct chain chain = chain_new();
    AUTO_FREE char *event = string_format("{\"event\":\"finished\",\"pad\":\"%4000s\"}", "");
    verifier_set_witness(verifier, note_nothing, NULL);
    for (int pass = 0; pass < 2; pass++) {
        struct chain again = chain;
        for (int64_t seq = 0; seq < 1000; seq++) {
            struct chain rival = again;
            AUTO_BUFFER struct buffer other = add_event(&rival, "forged", NULL);
            AUTO_BUFFER struct buffer record =
                seq % 10 == 9 ? chain_seal(&again, key, 0) : chain_add(&again, slice_of(event));
            verifier_add(verifier, buffer_slice(pass == 1 && seq == 300 ? &other : &record),
                         (struct place){ 0, seq });
        }
    }
    AUTO_JSON struct json *report = verifier_report(verifier);
    ck_assert_int_eq(count(report, "sealed_records"), 1000);
    ck_assert_int_eq(count(report, "repeats"), 999);
    ck_assert_int_eq(count(report, "faults"), 1);
    ck_assert_int_eq(count(json_at(report, "/findings/0"), "offset"), 300);
}

TEST_LOOP(no_byte_of_a_sealed_record_can_change_unnoticed, 6, NULL)
{
    DONE(stock_done) struct stock stock = stock_new();
    struct buffer *record = &stock.records['0' + _i];
    uint64_t seed = (uint64_t)_i;
    for (size_t at = 0; at < record->size; at++) {
        /* A small change mostly leaves valid JSON, and 0x20 changes only a letter's case. */
        static const char masks[] = { 1, 2, 3, 4, 0x20, 0x20, 0x40, '\x80' };
        char old = record->data[at];
        record->data[at] = (char)(old ^ masks[test_random(&seed, sizeof masks)]);
        AUTO_JSON struct json *report = verify(&stock, "012345");
        ck_assert_msg(!json_is_true(json_get(report, "verified")) ||
                          count(report, "sealed_records") < 6,
                      "the change to byte %zu passed: %s", at, record->data);
        record->data[at] = old;
    }
}
