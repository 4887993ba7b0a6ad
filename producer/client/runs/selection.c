#include "producer/client/runs/selection.h"

#include <stdlib.h>
#include <string.h>

#include "producer/client/runs/status.h"
#include "shared/base/text.h"

int selection_add_run_ids(struct selection *selection, const struct strings *run_ids,
                          struct error *err)
{
    for (size_t i = 0; i < run_ids->count; i++) {
        if (status_check_run_id(run_ids->items[i], err) < 0)
            return -1;
        map_put(&selection->run_ids, slice_of(run_ids->items[i]), run_ids->items[i]);
    }
    return 0;
}

void selection_done(struct selection *selection)
{
    map_done(&selection->run_ids);
}

int selection_check(const struct selection *selection, struct error *err)
{
    for (size_t i = 0; i < selection->labels.count; i++) {
        const char *label = selection->labels.items[i];
        if (*label == '=' || !strchr(label, '='))
            return error_set(err, ERR_USAGE, "--label \"%.80s\" must be NAME=VALUE", label);
    }
    const struct filter *filter = &selection->filter;
    size_t listed = selection->run_ids.count + selection->labels.count + filter->units.count +
                    filter->statuses.count + filter->tenants.count;
    if (listed > 0 || selection->topic || filter->period.since_ms != INT64_MIN ||
        filter->period.until_ms != INT64_MAX)
        return 0;
    return error_set(err, ERR_USAGE,
                     "say which runs: give run ids, or any of --topic, --unit, --status, "
                     "--label, --since and --until");
}

static bool has_labels(const struct json *run, const struct strings *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        const char *value;
        AUTO_FREE char *name = text_split_pair(labels->items[i], &value);
        if (!text_equal(json_get_string(json_get(run, "labels"), name), value))
            return false;
    }
    return true;
}

bool selection_names(const struct selection *selection, const char *run_id)
{
    return run_id && map_get(&selection->run_ids, slice_of(run_id));
}

bool selection_admits(const struct selection *selection, const struct json *run)
{
    return (selection->run_ids.count == 0 ||
            selection_names(selection, json_get_string(run, "run_id")) ||
            selection_names(selection, record_parent_id(run))) &&
           (!selection->topic || text_equal(selection->topic, record_origin_topic(run))) &&
           has_labels(run, &selection->labels) && filter_admits_the_rest(&selection->filter, run);
}

const char *record_origin_topic(const struct json *record)
{
    const char *origin = json_get_string(json_get(record, "origin"), "topic");
    return origin ? origin : json_get_string(json_get(record, "source"), "topic");
}

/* No topic has a space in its name. */
char *run_key(const char *origin_topic, const char *run_id)
{
    return string_format("%s %s", origin_topic, run_id);
}

struct json *run_event_parse(struct slice bytes, const char *event)
{
    AUTO_JSON struct json *record = NULL;
    /* The search spares most other records the parser. */
    if (bytes.size == 0 || !memmem(bytes.data, bytes.size, event, strlen(event)) ||
        json_parse_record(bytes, &record, &(struct error){ 0 }) < 0 ||
        !text_equal(json_get_string(record, "event"), event) ||
        !json_get_string(record, "run_id") || !json_string(json_at(record, "/source/topic")))
        return NULL;
    return TAKE(record);
}

struct json *verdict_parse(struct slice bytes)
{
    AUTO_JSON struct json *verdict = run_event_parse(bytes, "finished");
    bool is_dry = text_equal(json_get_string(verdict, "reason"), error_name(ERR_DRY_RUN));
    return json_get_string(verdict, "status") && !is_dry ? TAKE(verdict) : NULL;
}
