#include "shared/record/rerun.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/record/deferred.h"
#include "shared/record/trailer.h"

#define HEADER_STARTS "runfleet-rerun-starts"
#define HEADER_IGNORE_DEADLINE "runfleet-ignore-deadline"

struct kafka_record *rerun_copy(const struct kafka_record *original, const char *topic,
                                const char *run_id, const char *result_digest, struct rerun rerun)
{
    AUTO_FREE char *name = string_format(RERUN_PREFIX "%s", result_digest);
    AUTO_FREE struct kafka_record *copy = deferred_copy(original, topic, run_id, name);
    const struct digits starts = text_of_integer(rerun.starts);
    const struct kafka_header headers[] = {
        { HEADER_STARTS, slice_of(starts.text) },
        { HEADER_IGNORE_DEADLINE, slice_of(rerun.ignores_deadline ? "1" : "0") },
    };
    return trailer_append(copy, headers, ARRAY_LENGTH(headers));
}

struct rerun rerun_read(const struct kafka_record *copy)
{
    int64_t starts = trailer_number(copy, HEADER_STARTS);
    return (struct rerun){
        .starts = starts > 0 && starts <= INT32_MAX ? starts : 0,
        .ignores_deadline = trailer_number(copy, HEADER_IGNORE_DEADLINE) == 1,
    };
}
