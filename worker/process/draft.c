#include "worker/process/draft.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/unit/loader.h"
#include "shared/unit/publication.h"
#include "worker/core/fault.h"
#include "worker/process/exposure.h"
#include "worker/process/launch.h"

/* The names of a snapshot's notes. */
#define NOTE_FAILURE "failure"
#define NOTE_WARNINGS "warnings"
#define NOTE_UNITS "units"
#define NOTE_SECRETS "secrets"

/* The part that both sides take in the same way. */
static int read_settings(const struct settings *before, struct draft *draft, struct error *err)
{
    draft->config = config_new();
    if (settings_read_again(before, &draft->settings, err) < 0 ||
        services_read(&draft->settings, &draft->services, err) < 0)
        return -1;
    return config_read_policies(draft->config, &draft->settings, err);
}

void draft_done(struct draft *draft)
{
    for (struct new_tree *tree; (tree = LIST_POP(&draft->new_trees, struct new_tree, link));
         free(tree))
        folder_remove(draft->store_fd, tree->unpacked.name.text);
    if (draft->config)
        generation_release(&draft->config->generation);
    services_done(&draft->services);
    settings_done(&draft->settings);
    *draft = (struct draft){ 0 };
}

/* Into a snapshot. */

struct recorder {
    struct snapshot_writer writer;
    struct unit_keeper keeper;
    struct buffer units; /* A line of JSON for each. */
    struct strings warnings;
};

static void add_strings(struct recorder *recorder, const char *note, const struct strings *list)
{
    AUTO_BUFFER struct buffer rows = { 0 };
    for (size_t i = 0; i < list->count; i++)
        buffer_add(&rows, list->items[i], strlen(list->items[i]) + 1);
    snapshot_add(&recorder->writer, SNAPSHOT_NOTE, note, buffer_slice(&rows));
}

static void add_unit_line(struct recorder *recorder, const struct json *line)
{
    json_write(&recorder->units, line, JSON_COMPACT);
    buffer_add_char(&recorder->units, '\n');
}

static int record_unit(struct unit_keeper *keeper, const struct unit_folder *folder,
                       struct error *err)
{
    (void)err;
    struct recorder *recorder = CONTAINER_OF(keeper, struct recorder, keeper);
    const struct unit *unit = folder->unit;
    AUTO_JSON struct json *line = json_new_object();
    json_add(line, "manifest", json_copy(folder->document));
    json_add(line, "contracts", contracts_to_json(&unit->contracts));
    json_put_string(line, "files_digest", unit->files.text);
    add_unit_line(recorder, line);
    if (folder->pack.size > 0)
        snapshot_add(&recorder->writer, SNAPSHOT_PACK, unit->files.text,
                     buffer_slice(&folder->pack));
    return 0;
}

static void record_broken_unit(struct unit_keeper *keeper, const struct broken_unit *broken)
{
    AUTO_BUFFER struct buffer id = { 0 };
    AUTO_BUFFER struct buffer cause = { 0 };
    text_add_printable(&id, slice_of(broken->id));
    text_add_printable(&cause, slice_of(broken->cause));
    AUTO_JSON struct json *line = json_new_object();
    json_put_string(line, "id", buffer_text(&id));
    json_put_integer(line, "version", broken->version);
    json_put_string(line, "cause", buffer_text(&cause));
    add_unit_line(CONTAINER_OF(keeper, struct recorder, keeper), line);
}

static void record_warning(const char *message, void *recorder)
{
    strings_add(&((struct recorder *)recorder)->warnings, message);
}

/* The worker's own reading repeats the warnings of read_settings(), but not those of the units. */
static int record(const struct settings *before, struct recorder *recorder, struct draft *draft,
                  struct error *err)
{
    snapshot_record_files(&recorder->writer);
    int status = read_settings(before, draft, err);
    file_use_proxy(NULL);
    strings_done(&recorder->warnings);
    if (status < 0)
        return -1;

    const struct settings *settings = &draft->settings;
    struct generation *generation = &draft->config->generation;
    const char *units = settings_text(settings, SETTING_UNITS);
    AUTO_FREE char *python = host_python(settings);
    AUTO_STRINGS struct strings secrets = { 0 };
    if ((units && units_load(units, &recorder->keeper, &generation->catalog, err) < 0) ||
        exposure_check(settings, &generation->policies, python, err) < 0 ||
        vault_read_files(settings_text(settings, SETTING_SECRETS_DIR), &generation->policies,
                         &secrets, err) < 0)
        return -1;
    snapshot_add(&recorder->writer, SNAPSHOT_NOTE, NOTE_UNITS, buffer_slice(&recorder->units));
    add_strings(recorder, NOTE_SECRETS, &secrets);
    add_strings(recorder, NOTE_WARNINGS, &recorder->warnings);
    return 0;
}

int draft_record(const struct settings *settings, int fd, struct grants *grants)
{
    struct recorder recorder = { .writer.fd = fd,
                                 .keeper = { record_unit, record_broken_unit, fault_is_disks } };
    struct draft draft = { 0 };
    struct error err;
    log_divert(record_warning, &recorder);
    if (record(settings, &recorder, &draft, &err) < 0 ||
        launch_list_grants(&draft.settings, &draft.config->generation.policies, grants, &err) < 0)
        snapshot_add(&recorder.writer, SNAPSHOT_NOTE, NOTE_FAILURE, slice_of(err.message));
    log_divert(NULL, NULL);
    draft_done(&draft);
    buffer_done(&recorder.units);
    strings_done(&recorder.warnings);
    errno = recorder.writer.failure;
    return errno == 0 ? 0 : -1;
}

/* From a snapshot. */

static void get_strings(const struct snapshot *snapshot, const char *note, struct strings *list)
{
    struct slice rows = snapshot_get(snapshot, SNAPSHOT_NOTE, note);
    for (size_t at = 0; at < rows.size; at += strlen(rows.data + at) + 1)
        strings_add(list, rows.data + at);
}

static int replay_tree(const struct snapshot *snapshot, const struct draft_base *base,
                       struct draft *draft, const struct digest *digest, struct error *err)
{
    if (!config_note_tree(draft->config, digest) || config_has_tree(base->config, digest))
        return 0;
    AUTO_FREE struct new_tree *tree = NEW(struct new_tree);
    tree->digest = *digest;
    if (store_unpack(base->store, snapshot_get(snapshot, SNAPSHOT_PACK, digest->text),
                     &tree->unpacked, err) < 0)
        return error_wrap(err, ERR_SYSTEM, "the --state-dir cannot take a unit's files");
    draft->store_fd = base->store->fd;
    list_append(&draft->new_trees, &TAKE(tree)->link);
    return 0;
}

/* A worker starts in spite of a broken unit. But here the unit's last version may be serving, and
 * a slip of the editor must not end that. */
static int replay_broken_unit(const struct json *line, const struct config *before,
                              struct config *config, struct error *err)
{
    const struct broken_unit broken = { json_get_string(line, "id"),
                                        json_integer(json_get(line, "version"), 0),
                                        json_get_string(line, "cause") };
    if (!config_has_broken_unit(before, &broken))
        return error_set(err, ERR_USAGE, "the unit \"%.100s\" does not load: %s", broken.id,
                         broken.cause);
    config_note_broken_unit(config, &broken);
    catalog_add_broken(&config->generation.catalog, broken.id, broken.version, broken.cause);
    return 0;
}

static int replay_unit(const struct snapshot *snapshot, const struct draft_base *base,
                       struct draft *draft, struct slice text, struct error *err)
{
    AUTO_JSON struct json *line = NULL;
    AUTO(unit_free) struct unit *unit = NULL;
    if (json_parse_record(text, &line, err) < 0)
        return -1;
    if (json_get(line, "cause"))
        return replay_broken_unit(line, base->config, draft->config, err);
    if (publication_read_unit(line, &unit, err) < 0 ||
        (*unit->files.text && replay_tree(snapshot, base, draft, &unit->files, err) < 0))
        return -1;
    catalog_add(&draft->config->generation.catalog, TAKE(unit));
    return 0;
}

int draft_replay(const struct snapshot *snapshot, const struct draft_base *base,
                 struct draft *draft, struct error *err)
{
    struct slice failure = snapshot_get(snapshot, SNAPSHOT_NOTE, NOTE_FAILURE);
    if (failure.data)
        return error_set(err, ERR_USAGE, "%s", failure.data);
    if (read_settings(base->settings, draft, err) < 0)
        return -1;

    for (struct slice rest = snapshot_get(snapshot, SNAPSHOT_NOTE, NOTE_UNITS); rest.size > 0;) {
        struct slice line = { rest.data, strcspn(rest.data, "\n") };
        if (replay_unit(snapshot, base, draft, line, err) < 0)
            return -1;
        rest = slice_from(rest, line.size + 1);
    }
    AUTO_STRINGS struct strings warnings = { 0 };
    get_strings(snapshot, NOTE_WARNINGS, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        log_warning("%s", warnings.items[i]);

    struct config *config = draft->config;
    AUTO_STRINGS struct strings secrets = { 0 };
    get_strings(snapshot, NOTE_SECRETS, &secrets);
    return vault_renew(&base->config->vault, settings_text(&draft->settings, SETTING_SECRETS_DIR),
                       &secrets, &config->generation.policies, &config->vault, err);
}
