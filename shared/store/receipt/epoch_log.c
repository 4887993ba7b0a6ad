#include "shared/store/receipt/epoch_log.h"

#include <stdio.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"

#define EPOCH_SCHEMA "runfleet.epoch/1"
#define NOTICE_SCHEMA "runfleet.epoch-notice/1"
#define OBJECTION_SCHEMA "runfleet.epoch-objection/1"

bool epoch_equal(const struct epoch *a, const struct epoch *b)
{
    return text_equal(a->text, b->text);
}

struct epoch epoch_of(const char *text)
{
    struct epoch epoch;
    snprintf(epoch.text, sizeof epoch.text, "%s", text ? text : "");
    return epoch;
}

struct epoch epoch_new(void)
{
    AUTO_FREE char *text = string_format("1-%s", token_new().text);
    return epoch_of(text);
}

/* A record counts only if it names the epoch that it replaces, so of two at once the first wins.
 * The oldest needs no such proof, as retention may have taken those before it. */
static void add_epoch(struct epoch_log *log, const struct json *record, const char *notice)
{
    if (*log->current.text &&
        (!text_equal(json_get_string(record, "replaces"), log->current.text) ||
         (notice && !text_equal(notice, log->notice.text))))
        return;
    log->current = epoch_of(json_get_string(record, "epoch"));
    log->has_bookmark = json_is_true(json_get(record, "has_bookmark"));
    log->notice = (struct token){ "" };
    strings_add(&log->known, log->current.text);
}

void epoch_log_add(struct epoch_log *log, struct slice bytes)
{
    AUTO_JSON struct json *record = NULL;
    json_parse(bytes, &record, &(struct error){ 0 });
    const char *schema = json_get_string(record, "schema");
    const char *notice = json_get_string(record, "notice");
    if (text_equal(schema, EPOCH_SCHEMA)) {
        add_epoch(log, record, notice);
    } else if (text_equal(schema, NOTICE_SCHEMA) && notice) {
        snprintf(log->notice.text, sizeof log->notice.text, "%s", notice);
        free(TAKE(log->objector));
    } else if (text_equal(schema, OBJECTION_SCHEMA) && text_equal(notice, log->notice.text)) {
        log->notice = (struct token){ "" };
        free(log->objector);
        log->objector = string_copy(json_get_string(record, "by"));
    }
}

bool epoch_log_knows(const struct epoch_log *log, const struct epoch *epoch)
{
    return strings_contain(&log->known, epoch->text);
}

void epoch_log_done(struct epoch_log *log)
{
    free(log->objector);
    strings_done(&log->known);
    *log = (struct epoch_log){ 0 };
}

static struct json *record_new(const char *schema, const struct token *notice, int64_t unix_ms)
{
    struct json *record = json_new_object();
    json_put_string(record, "schema", schema);
    json_put_string(record, "time", clock_format(unix_ms).text);
    json_put_string(record, "notice", notice ? notice->text : NULL);
    return record;
}

struct json *epoch_record_new(const struct epoch *current, const struct epoch *next,
                              const struct token *notice, int64_t unix_ms)
{
    struct json *record = record_new(EPOCH_SCHEMA, notice, unix_ms);
    json_put_string(record, "epoch", next->text);
    json_put_string(record, "replaces", *current->text ? current->text : NULL);
    json_put_boolean(record, "has_bookmark", true);
    return record;
}

struct json *epoch_notice_new(const struct token *notice, const char *who, int64_t unix_ms)
{
    struct json *record = record_new(NOTICE_SCHEMA, notice, unix_ms);
    json_put_string(record, "by", who);
    return record;
}

struct json *epoch_objection_new(const struct token *notice, const char *who, int64_t unix_ms)
{
    struct json *record = epoch_notice_new(notice, who, unix_ms);
    json_put_string(record, "schema", OBJECTION_SCHEMA);
    return record;
}
