/* However a sealed trail is cut, shuffled, edited or added to, only what the key's holder wrote
 * counts as evidence. A line of the input that starts with a letter from "a" on stands for that
 * record of the true trail, and each further pair of bytes is a place in it and a new byte for that
 * place. Any other line is itself a record. */
#include "shared/audit/chain.h"
#include "shared/audit/verify.h"
#include "tests/fuzz/fuzz.h"

#define UNTOUCHED "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk\nl\n"
#define RECORD_COUNT 12
#define BATCH_RECORDS 3

static struct keyring trusted;
static struct buffer trail[RECORD_COUNT];

/* Two chains of two batches each. */
static void write_trail(void)
{
    AUTO(key_free) struct key *key = key_generate();
    struct chain chains[] = { { .id = { "00000000000000000000000000000000" } },
                              { .id = { "11111111111111111111111111111111" } } };
    keyring_add(&trusted, key);
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        struct chain *chain = &chains[i / BATCH_RECORDS % ARRAY_LENGTH(chains)];
        trail[i] = (i + 1) % BATCH_RECORDS == 0
                       ? chain_seal(chain, key, 0)
                       : chain_add(chain, slice_of("{\"event\":\"finished\",\"run_id\":\"r\"}"));
    }
}

static struct buffer make_record(struct slice line)
{
    struct buffer record = { 0 };
    bool is_edit = line.size > 0 && line.data[0] >= 'a' && line.data[0] < 'a' + RECORD_COUNT;
    buffer_add_slice(&record, is_edit ? buffer_slice(&trail[line.data[0] - 'a']) : line);
    for (size_t i = 1; is_edit && i + 1 < line.size; i += 2)
        record.data[(unsigned char)line.data[i] % record.size] = line.data[i + 1];
    return record;
}

static void witness(const struct audit_entry *entry, bool is_evidence, void *context)
{
    (void)context;
    bool is_true = false;
    for (size_t i = 0; i < RECORD_COUNT; i++)
        is_true |= slice_equal(entry->bytes, buffer_slice(&trail[i]));
    REQUIRE(is_true || !is_evidence);
}

void fuzz(struct slice input)
{
    if (trusted.count == 0)
        write_trail();
    bool is_untouched = slice_equal(input, slice_of(UNTOUCHED));
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&trusted);
    verifier_set_witness(verifier, witness, NULL);
    for (int64_t line = 1; input.size > 0; line++) {
        AUTO_BUFFER struct buffer record = make_record(fuzz_take_line(&input));
        verifier_add(verifier, buffer_slice(&record), (struct place){ -1, line });
    }
    AUTO_JSON struct json *report = verifier_report(verifier);
    REQUIRE(!is_untouched || json_is_true(json_get(report, "verified")));
}
