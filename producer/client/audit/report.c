#include "producer/client/audit/report.h"

#include "producer/client/audit/run_counts.h"
#include "shared/base/clock.h"

int audit_report(const struct fleet *fleet, const struct verification_options *options,
                 const struct filter *filter, const struct json *scope, struct json **ret_summary,
                 bool *ret_is_sound, struct error *err)
{
    DONE(run_counts_done) struct run_counts counts = { .filter = filter };
    DONE(verification_done)
    struct verification verification = { *options, .witness = run_counts_take, .context = &counts,
                                         .needed = &filter->period };
    if (verification_run(fleet, &verification, err) < 0)
        return -1;

    AUTO_FREE char *verdict = verification_verdict(&verification);
    struct json *summary = run_counts_describe(&counts);
    json_put_string(summary, "verdict", verdict);
    json_put_string(summary, "made_at", clock_format(clock_unix_ms()).text);
    json_put_boolean(summary, "has_expired", verification.has_expired);
    json_add(summary, "scope", json_copy(scope));
    json_add(summary, "trail", json_copy(verification.report));
    struct json *keys = json_add(summary, "keys", json_new_array());
    for (size_t i = 0; i < verification.keys.count; i++)
        json_append(keys, json_new_string(key_id(verification.keys.keys[i])));
    *ret_summary = summary;
    *ret_is_sound = verification_is_clean(&verification) && !verification.has_expired;
    return 0;
}
