/* The input is a policy on a line, and then a file of records. Each record survives being saved,
 * and each skip has a cause. */
#include "shared/policy/record_file.h"
#include "shared/policy/skip_cause.h"
#include "shared/record/saved_record.h"
#include "shared/record/tick.h"
#include "tests/fuzz/fuzz.h"

static void check_record(const struct binding *binding, const struct kafka_record *record)
{
    REQUIRE(!record_is_tick(record));
    AUTO_JSON struct json *line = saved_record_write(record);
    AUTO_JSON struct json *reread = fuzz_reread(line, JSON_COMPACT);
    AUTO_FREE struct kafka_record *again = NULL;
    struct error err = { 0 };
    REQUIRE(saved_record_read(reread, &(struct kafka_record){ .topic = record->topic }, &again,
                              &err) == 0);
    AUTO_JSON struct json *second = saved_record_write(again);
    REQUIRE(slice_equal(again->value, record->value) && fuzz_same_json(line, second, JSON_COMPACT));

    DONE(bound_record_done) struct bound_record bound;
    AUTO_STRINGS struct strings causes = { 0 };
    if (bound_record_open(binding, record, &bound, &err) < 0)
        return;
    skip_explain(binding, &bound, &causes);
    REQUIRE((causes.count > 0) == (bound.skip != SKIP_NONE));
}

void fuzz(struct slice input)
{
    static const struct shape shape = { .type = SHAPE_OBJECT, .members = binding_members };
    AUTO_JSON struct json *document = NULL;
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_FREE struct binding *binding = NULL;
    struct error err = { 0 };
    if (json_parse(fuzz_take_line(&input), &document, &err) < 0 ||
        !shape_apply(&shape, document, "", "", &problems) ||
        binding_read(document, &binding, &err) < 0 || !binding)
        return;
    const struct policy policy = { (char[]){ "orders" }, .binding = binding };
    DONE(record_file_done) struct record_file file = { .policy = &policy };
    while (!file.items.at_end) {
        const struct slice part = { input.data, input.size < 50 ? input.size : 50 };
        input = slice_from(input, part.size);
        if (record_file_feed(&file, part, &err) < 0)
            return;
        for (struct kafka_record *next; record_file_next(&file, &next, &err) > 0;) {
            AUTO_FREE struct kafka_record *record = next;
            check_record(binding, record);
        }
    }
}
