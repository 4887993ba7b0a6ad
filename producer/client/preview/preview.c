#include "producer/client/preview/preview.h"

#include "producer/client/preview/newest.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/policy/record_file.h"

struct preview {
    const struct preview_options *options;
    struct preview_counts *counts;
};

int preview_find_policy(const struct policies *policies, const char *topic,
                        const struct policy **ret_policy, struct error *err)
{
    *ret_policy = policies_find(policies, topic);
    if (*ret_policy)
        return 0;
    struct suggestion meant = { .word = topic };
    for (size_t i = 0; i < policies->count; i++)
        suggestion_offer(&meant, policies->items[i].topic);
    error_record(err, ERR_USAGE, 0, "the topic %.249s has no policy; ", topic);
    if (meant.best)
        error_append(err, "did you mean %s?", meant.best);
    else
        error_append(err, "give the workers' --config, and add the topic to its `topics`");
    return -1;
}

static int take_record(const struct kafka_record *record, void *context, struct error *err)
{
    const struct preview *self = context;
    DONE(forecast_done) struct forecast forecast = { 0 };
    if (forecast_make(&self->options->forecaster, record, &forecast, err) < 0)
        return -1;
    self->counts->total++;
    self->counts->records[forecast.outcome]++;
    self->counts->unchecked += forecast.unchecked;
    for (size_t i = 0; i < FORECAST_OUTCOME_COUNT; i++)
        self->counts->runs[i] += forecast.runs[i];
    self->options->on_row(forecast.row, self->options->context);
    return 0;
}

/* The records before a fault in the file still count. */
static int take_part(struct preview *self, struct record_file *file, struct slice part,
                     struct error *err)
{
    struct error fault;
    int fed = record_file_feed(file, part, &fault);
    for (;;) {
        AUTO_FREE struct kafka_record *record = NULL;
        int status = record_file_next(file, &record, &fault);
        if (status == 0 && fed == 0)
            return 0;
        if (status <= 0)
            return error_set(err, ERR_USAGE, "%s: %s", self->options->file.name, fault.message);
        if (take_record(record, self, err) < 0)
            return -1;
    }
}

static int read_file(struct preview *self, struct error *err)
{
    const struct line_source *source = &self->options->file;
    AUTO_CLOSE int opened = source->fd < 0 ? open(source->name, O_RDONLY | O_CLOEXEC) : -1;
    if (source->fd < 0 && opened < 0)
        return error_errno(err, ERR_USAGE, "read %s", source->name);
    DONE(record_file_done)
    struct record_file file = { self->options->forecaster.policy, .is_topic_named = true };
    while (!file.items.at_end) {
        AUTO_BUFFER struct buffer part = { 0 };
        if (fd_read_some(opened < 0 ? source->fd : opened, MIB, &part) < 0)
            return error_errno(err, ERR_USAGE, "read %s", source->name);
        if (take_part(self, &file, buffer_slice(&part), err) < 0)
            return -1;
    }
    if (self->counts->total == 0)
        return error_set(err, ERR_USAGE, "%s holds no record", source->name);
    return 0;
}

static int read_topic(const struct fleet *fleet, struct preview *self, struct error *err)
{
    const char *topic = self->options->forecaster.policy->topic;
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    if (fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        newest_visit(&kafka, topic, self->options->count, take_record, self, err) < 0)
        return -1;
    if (self->counts->total == 0)
        return error_set(err, ERR_SYSTEM,
                         "the topic %s holds no record, or none whose transaction is committed; "
                         "send one, or give examples with --file",
                         topic);
    return 0;
}

int preview_run(const struct fleet *fleet, const struct preview_options *options,
                struct preview_counts *counts, struct error *err)
{
    struct preview self = { options, counts };
    return options->file.name ? read_file(&self, err) : read_topic(fleet, &self, err);
}
