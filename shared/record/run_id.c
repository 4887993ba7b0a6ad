#include "shared/record/run_id.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/record/rerun.h"
#include "shared/record/submitted.h"

#define DERIVED_DIGITS 32

bool run_id_is_sound(struct slice text)
{
    return text_trim(text).size > 0 && text.size <= REQUEST_ID_BYTES_MAX && utf8_is_valid(text) &&
           !memchr(text.data, '\0', text.size);
}

char *run_id_derive(const struct kafka_record *record, const struct digest *value_digest)
{
    struct slice kept = kafka_record_header(record, HEADER_RUN_ID);
    if (run_id_is_sound(kept))
        return memory_copy(kept.data, kept.size);

    AUTO_FREE char *identity =
        string_format("%s\n%" PRId32 "\n%" PRId64 "\n%" PRId64 "\n%s", record->topic,
                      record->partition, record->offset, record->timestamp_ms, value_digest->text);
    return memory_copy(digest_of(slice_of(identity)).text, DERIVED_DIGITS);
}

char *run_id_of(const struct kafka_record *record, bool is_bound)
{
    DONE(request_done) struct request request = { 0 };
    if (!is_bound || record_is_submitted(record))
        request_decode(record->value, &request, &(struct error){ 0 });
    if (request.run_id)
        return string_copy(request.run_id);
    struct digest digest = digest_of(record->value);
    return run_id_derive(record, &digest);
}

struct token run_id_after(const struct json *verdict, const char *operation_key)
{
    AUTO_JSON struct json *outcome =
        json_put_copies(json_new_object(), verdict, "tenant", "status", "reason", NULL);
    json_put_string(outcome, "operation_key", operation_key);
    const char *sent_from = json_get_string(verdict, "redriven_from");
    /* A permit or a rerun leads to a new outcome. Without a receipt the attempts do not show that,
     * as a mere repeat counts them anew too. */
    if (json_is_set(json_get(verdict, "receipt")))
        json_put_copies(outcome, verdict, "attempt", NULL);
    else if (sent_from && text_after(sent_from, RERUN_PREFIX))
        json_put_string(outcome, "rerun", sent_from);
    /* Many different requests may be refused under one key. */
    if (json_integer(json_get(verdict, "attempt"), 0) == 0)
        json_put_copies(outcome, verdict, "run_id", NULL);
    struct token id;
    snprintf(id.text, sizeof id.text, "%.*s", DERIVED_DIGITS, digest_of_json(outcome).text);
    return id;
}
