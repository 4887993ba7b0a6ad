#include "producer/options/request_file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/client/runs/bound.h"
#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/record/large.h"
#include "shared/record/sequence.h"

/* Fails if a flag asks for what the record of a bound topic cannot carry. */
static int check_bound_flags(const struct policy *policy, const struct settings *settings,
                             struct error *err)
{
    static const enum setting_id ids[] = {
        SETTING_WORKSPACE, SETTING_KEEP_ALIVE, SETTING_PUT,   SETTING_COLLECT,
        SETTING_LAYOUT,    SETTING_TIMEOUT,    SETTING_LIMIT, SETTING_LABEL,
        SETTING_LIVE,      SETTING_AT,         SETTING_DELAY,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++) {
        if (!settings->given[ids[i]])
            continue;
        error_record(err, ERR_USAGE, 0,
                     "its records are only input, and cannot carry --%s; leave that out, or name a "
                     "--topic that takes requests",
                     setting_table[ids[i]].name);
        return bound_refuse(policy, err);
    }
    return 0;
}

static int add_with_flags(struct batch *batch, struct request_flags *flags, struct json *document,
                          const char *fallback_id, struct error *err)
{
    struct json *request = NULL;
    if (batch_open_document(document, fallback_id, &request, err) < 0 ||
        (request && request_flags_apply(flags, request, err) < 0))
        return -1;
    return batch_add(batch, flags->blobs, document, err);
}

static int read_flags(struct batch *batch, struct request_flags *flags, const char *unit,
                      struct error *err)
{
    AUTO_JSON struct json *request = json_new_object();
    if (unit)
        json_put_string(request, "unit", unit);
    if (request_flags_set_input(flags, request, err) < 0)
        return -1;
    return add_with_flags(batch, flags, request, token_new().text, err);
}

/* Parses the item again at its own place, so that the message has the file's line and column. */
static int explain(const struct sequence_item *item, struct error *err)
{
    AUTO_BUFFER struct buffer placed = { 0 };
    AUTO_JSON struct json *none = NULL;
    for (size_t line = 1; line < item->line; line++)
        buffer_add_char(&placed, '\n');
    for (size_t column = 1; column < item->column; column++)
        buffer_add_char(&placed, ' ');
    buffer_add_slice(&placed, item->evidence);
    large_value_parse(buffer_slice(&placed), &none, err);
    return error_wrap(err, ERR_USAGE, "line %zu starts no valid JSON", item->line);
}

/* The requests of a file as compact JSON, which does not depend on how the file was saved. They lie
 * in one buffer, so that a file of tiny requests takes little more memory than its own size. */
struct texts {
    struct buffer bytes; /* For each request: a LF for each line further down, its JSON, a NUL. */
    size_t last_line;
};

static void texts_done(struct texts *texts)
{
    buffer_done(&texts->bytes);
}

/* Takes the first request off the front of `rest`, and moves `line` on to that request's. */
static struct slice take_text(struct slice *rest, size_t *line)
{
    size_t line_ends = strspn(rest->data, "\n");
    struct slice text = slice_of(rest->data + line_ends);
    *line += line_ends;
    *rest = slice_from(*rest, line_ends + text.size + 1);
    return text;
}

static int keep_item(struct texts *texts, const struct sequence_item *item, struct error *err)
{
    if (item->text.size > BATCH_REQUEST_BYTES_MAX)
        return error_set(err, ERR_USAGE,
                         "line %zu starts a request that passes the limit of %zu MiB; send large "
                         "data as files, with --put",
                         item->line, BATCH_REQUEST_BYTES_MAX / MIB);
    AUTO_JSON struct json *document = NULL;
    if (large_value_parse(item->text, &document, err) < 0)
        return explain(item, err);
    if (json_type(document) != JSON_OBJECT)
        return error_set(err, ERR_USAGE, "line %zu: a request must be an object, not %s",
                         item->line, json_type_name(json_type(document)));
    for (; texts->last_line < item->line; texts->last_line++)
        buffer_add_char(&texts->bytes, '\n');
    json_write(&texts->bytes, document, JSON_COMPACT);
    buffer_add_char(&texts->bytes, '\0');
    return 0;
}

/* Stops at the first fault, however much follows it. */
static int read_texts(int fd, struct texts *texts, struct error *err)
{
    DONE(sequence_done) struct sequence sequence = { .limit = BATCH_REQUEST_BYTES_MAX };
    AUTO_BUFFER struct buffer part = { 0 };
    struct stat file = { 0 };
    fstat(fd, &file);
    for (size_t total = 0; !sequence.at_end; total += part.size) {
        if (total > BATCH_BYTES_MAX || file.st_size > (off_t)BATCH_BYTES_MAX)
            return error_set(err, ERR_USAGE, "it is longer than the limit of %zu MiB; split it",
                             BATCH_BYTES_MAX / MIB);
        buffer_truncate(&part, 0);
        if (fd_read_some(fd, MIB, &part) < 0)
            return error_errno(err, ERR_USAGE, "read it");
        if (sequence_feed(&sequence, buffer_slice(&part), err) < 0)
            return -1;
        int status;
        for (struct sequence_item item; (status = sequence_next(&sequence, &item, err)) != 0;)
            if (status < 0 || keep_item(texts, &item, err) < 0)
                return -1;
    }
    return 0;
}

/* Tells a batch that was interrupted from others, by its requests alone. */
static struct digest digest_of_texts(const struct texts *texts)
{
    struct digest digest = { 0 };
    size_t line = 0;
    for (struct slice rest = buffer_slice(&texts->bytes); rest.size > 0;) {
        AUTO_BUFFER struct buffer link = { 0 };
        buffer_add_text(&link, digest.text);
        buffer_add_slice(&link, take_text(&rest, &line));
        digest = digest_of(buffer_slice(&link));
    }
    return digest;
}

static int read_file(struct batch *batch, struct request_flags *flags, const char *path,
                     struct resume_file *resume, struct error *err)
{
    bool is_stdin = text_equal(path, "-");
    const char *name = is_stdin ? "standard input" : path;
    AUTO_CLOSE int fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_USAGE, "read %s", name);
    DONE(texts_done) struct texts texts = { 0 };
    if (read_texts(fd, &texts, err) < 0)
        return error_wrap(err, ERR_USAGE, "nothing was sent. %s", name);
    if (texts.bytes.size == 0)
        return error_set(err, ERR_USAGE, "%s holds no request; write one on each line", name);
    const struct digest requests = digest_of_texts(&texts);
    if (resume_file_open(flags->settings, &requests, resume, err) < 0)
        return -1;

    size_t line = 0;
    for (struct slice rest = buffer_slice(&texts.bytes); rest.size > 0;) {
        AUTO_JSON struct json *document = NULL;
        AUTO_FREE char *run_id = string_format("%s-%zu", resume->batch, batch->count + 1);
        if (json_parse_data(take_text(&rest, &line), &document, err) < 0 ||
            add_with_flags(batch, flags, document, run_id, err) < 0)
            return error_wrap(err, err->code, "nothing was sent. %s, line %zu", name, line);
        batch->items[batch->count - 1].line = line;
    }
    return 0;
}

int requests_from_flags(struct batch *batch, struct request_flags *flags, const char *unit,
                        struct resume_file *resume, struct error *err)
{
    const struct settings *settings = flags->settings;
    const char *path = settings_text(settings, SETTING_REQUEST_FILE);
    if (batch->binding && check_bound_flags(batch->binding, settings, err) < 0)
        return -1;
    batch->record_key = settings_text(settings, SETTING_RECORD_KEY);
    bool is_single = unit || (batch->binding && !path && settings->given[SETTING_INPUT]);
    if (is_single == (path != NULL))
        return error_set(err, ERR_USAGE, "give either a UNIT or --file FILE");
    if (is_single && settings->given[SETTING_BATCH])
        return error_set(err, ERR_USAGE, "--batch is for a --file; name one request with --run-id");
    if (is_single)
        return read_flags(batch, flags, unit, err);

    static const enum setting_id single[] = { SETTING_INPUT, SETTING_RUN_ID,
                                              SETTING_IDEMPOTENCY_KEY };
    for (size_t i = 0; i < ARRAY_LENGTH(single); i++)
        if (settings->given[single[i]])
            return error_set(err, ERR_USAGE,
                             "--%s is for a single request; put it on each line of %s",
                             setting_table[single[i]].name, path);
    return read_file(batch, flags, path, resume, err);
}
