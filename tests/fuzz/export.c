/* Any export gives a report and a checkpoint, and the same export holds that checkpoint. Seals pass
 * for good here, so that the fuzzer gets past them; forgery.c has real ones. */
#include "shared/audit/verify.h"
#include "tests/fuzz/fuzz.h"

static struct json *examine(struct verifier *verifier, struct slice export)
{
    for (int64_t line = 1; export.size > 0; line++)
        verifier_add(verifier, fuzz_take_line(&export), (struct place){ -1, line });
    return verifier_report(verifier);
}

void fuzz(struct slice input)
{
    AUTO(verifier_free) struct verifier *first = verifier_new(NULL);
    AUTO_JSON struct json *report = examine(first, input);
    REQUIRE(!json_is_true(json_get(report, "verified")));
    REQUIRE(json_integer(json_get(report, "sealed_records"), -1) <=
            json_integer(json_get(report, "records"), -1));

    AUTO_JSON struct json *checkpoint = verifier_checkpoint(first, 0);
    AUTO_JSON struct json *stored = fuzz_reread(checkpoint, JSON_COMPACT);
    AUTO(verifier_free) struct verifier *second = verifier_new(NULL);
    if (json_integer(json_get(report, "faults"), -1) != 0)
        return;
    REQUIRE(verifier_expect(second, stored, &(struct error){ 0 }) == 0);
    AUTO_JSON struct json *later = examine(second, input);
    REQUIRE(json_integer(json_get(later, "faults"), -1) == 0);
}
