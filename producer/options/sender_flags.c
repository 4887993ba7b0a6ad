#include "producer/options/sender_flags.h"

#include <stdlib.h>

#include "producer/output/rows.h"
#include "shared/base/clock.h"

static const struct column sent_columns[] = {
    { "RUN ID", "/run_id", 38 },
    { "PARTITION", "/partition", 9 },
    { "OFFSET", "/offset", 0 },
    { 0 },
};

struct sender_options sender_from_flags(const struct settings *settings, bool waits)
{
    return (struct sender_options){
        .waits = waits,
        .wait_ms = settings_integer(settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND,
        .record_key = settings_text(settings, SETTING_RECORD_KEY),
        .traceparent = getenv("TRACEPARENT"),
        .tracestate = getenv("TRACESTATE"),
    };
}

void print_sent_requests(const struct settings *settings, const struct sender *sender)
{
    struct table table = table_new(settings, sent_columns);
    sender_list_sent(sender, print_row, &table);
}

int refer_to_status(const struct settings *settings, const struct sender *sender, struct error *err)
{
    const char *run_id = sender_first_unanswered(sender);
    if (!run_id)
        return -1;
    AUTO_BUFFER struct buffer flags = { 0 };
    if (settings->by_flag[SETTING_CONFIG])
        buffer_printf(&flags, " --config %s", settings_text(settings, SETTING_CONFIG));
    if (sender->route->is_topic_named)
        buffer_printf(&flags, " --topic %s", sender->route->topic);
    error_append(err, ". To learn what became of it, run `runfleet status %s%s`", run_id,
                 buffer_text(&flags));
    return -1;
}
