#include "producer/options/audit_flags.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "producer/options/duration.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"

/* A duration needs its unit here, or a year such as 2030 would pass for seconds. */
static bool read_time_ago(const char *text, int64_t *ret_ms)
{
    double ago_ms;
    if (!duration_parse(text, &ago_ms) || isdigit((unsigned char)text[strlen(text) - 1]))
        return false;
    int64_t now_ms = clock_unix_ms();
    *ret_ms = ago_ms < (double)now_ms ? now_ms - (int64_t)ago_ms : 0;
    return true;
}

int time_from_flag(const struct settings *settings, enum setting_id id, int64_t *ret_ms,
                   struct error *err)
{
    const char *text = settings_text(settings, id);
    if (text && !clock_parse(text, ret_ms, NULL) && !read_time_ago(text, ret_ms))
        return error_set(err, ERR_USAGE,
                         "--%s \"%.60s\" is not a time; write 2030-01-31, 2030-01-31T12:00 or "
                         "2030-01-31T12:00:00+01:00, or how long ago, such as 15m, 1h or 7d",
                         setting_table[id].name, text);
    return 0;
}

int filter_from_flags(const struct settings *settings, struct filter *filter, struct error *err)
{
    *filter = (struct filter){
        .period = ALL_TIME,
        .run_ids = *settings_list(settings, SETTING_ONLY_RUN),
        .tenants = *settings_list(settings, SETTING_ONLY_TENANT),
        .statuses = *settings_list(settings, SETTING_ONLY_STATUS),
        .events = *settings_list(settings, SETTING_ONLY_EVENT),
        .units = *settings_list(settings, SETTING_ONLY_UNIT),
    };
    if (time_from_flag(settings, SETTING_SINCE, &filter->period.since_ms, err) < 0 ||
        time_from_flag(settings, SETTING_UNTIL, &filter->period.until_ms, err) < 0)
        return -1;
    if (filter->period.since_ms >= filter->period.until_ms)
        return error_set(err, ERR_USAGE,
                         "--until must be after --since; it is the first moment that is left out");
    return 0;
}

int selection_from_flags(const struct settings *settings, const struct strings *run_ids,
                         struct selection *selection, struct error *err)
{
    selection->labels = *settings_list(settings, SETTING_ONLY_LABEL);
    if (filter_from_flags(settings, &selection->filter, err) < 0)
        return -1;
    return selection_add_run_ids(selection, run_ids, err);
}

bool filter_is_given(const struct settings *settings)
{
    static const enum setting_id all[] = { FILTER_SETTINGS };
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        if (settings->given[all[i]])
            return true;
    return false;
}

struct line_source export_from_flag(const struct settings *settings)
{
    const char *path = settings_text(settings, SETTING_EXPORT_FILE);
    return text_equal(path, "-") ? (struct line_source){ "standard input", STDIN_FILENO }
                                 : (struct line_source){ path, -1 };
}

struct verification_options verification_from_flags(const struct settings *settings)
{
    return (struct verification_options){
        .public_keys = *settings_list(settings, SETTING_PUBLIC_KEY),
        .checkpoint_path = settings_text(settings, SETTING_CHECKPOINT),
        .export = export_from_flag(settings),
    };
}
