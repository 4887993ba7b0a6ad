#include "producer/client/receipt/output_check.h"

#include <stdlib.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/store/receipt/output_contract.h"
#include "shared/store/registry_topic.h"
#include "shared/unit/folder.h"

struct search {
    const struct fleet *fleet;
    const struct contract_sources *sources;
    const char *unit_id;
    const struct json *ran; /* As unit_describe() gives it; NULL if the receipt does not say. */
    int64_t version;        /* In that case the version that the operator names, or 0. */
    struct unit *found;
    bool has_rival; /* Another unit fits too. */
};

static void search_done(struct search *search)
{
    unit_free(search->found);
}

/* Gives whether Redis has the contract. */
static int read_stored(const struct search *search, const struct receipt_client *receipts,
                       struct contracts *contracts, struct error *err)
{
    AUTO_FREE char *key = output_contract_key(receipts->fleet, search->ran);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(receipts->redis, REDIS_WORDS("GET", key), &reply, err) < 0)
        return -1;
    struct slice text = slice_of(redis_reply_text(&reply, 0));
    if (text.size == 0)
        return 0;
    if (output_contract_parse(text, contracts, err) == 0)
        return 1;
    fleet_notice(search->fleet, NOTICE_WARNING, "the contract in %s is passed over: %s", key,
                 err->message);
    return 0;
}

static bool fits(const struct search *search, const struct unit *unit)
{
    if (!search->ran)
        return text_equal(unit->manifest->unit_id, search->unit_id) &&
               (search->version == 0 || search->version == unit->manifest->version);
    AUTO_JSON struct json *described = unit_describe(unit);
    return text_equal(digest_of_json(described).text, digest_of_json(search->ran).text);
}

/* Owns `unit`, which may be NULL. */
static void consider(struct search *search, struct unit *unit)
{
    AUTO(unit_free) struct unit *owned = unit;
    if (!unit || !fits(search, unit))
        return;
    if (!search->found)
        search->found = TAKE(owned);
    else if (!text_equal(unit_content_digest(unit).text, unit_content_digest(search->found).text))
        search->has_rival = true;
}

static void consider_folder(struct search *search, const char *path)
{
    DONE(unit_folder_done) struct unit_folder manifest = { 0 };
    DONE(unit_folder_done) struct unit_folder whole = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (!unit_folder_has_manifest(path))
        return;
    unit_folder_read_manifest(path, &manifest, &problems);
    if (!text_equal(json_get_string(manifest.document, "unit_id"), search->unit_id))
        return;
    unit_folder_read(path, &whole, &problems);
    struct error err;
    if (problems_to_error(&problems, ERR_MALFORMED, &err) < 0)
        fleet_notice(search->fleet, NOTICE_WARNING, "the unit in %s does not load: %s", path,
                     err.message);
    consider(search, TAKE(whole.unit));
}

/* As for a worker, `path` is a unit's folder, or holds such folders. */
static int search_folders(struct search *search, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 || folder_list(fd, &names) < 0)
        return error_errno(err, ERR_USAGE, "read the --units folder %s", path);
    if (unit_folder_has_manifest(path)) {
        consider_folder(search, path);
        return 0;
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        if (names.items[i][0] != '.')
            consider_folder(search, inner);
    }
    return 0;
}

static void consider_publication(struct publication *publication, void *context)
{
    struct search *search = context;
    struct unit *unit = NULL;
    if (!publication->is_revocation && text_equal(publication->unit_id, search->unit_id))
        publication_load(publication, &unit, &(struct error){ 0 });
    consider(search, unit);
    publication_done(publication);
}

static int search_registry(struct search *search, const struct kafka_options *kafka,
                           struct error *err)
{
    DONE(keyring_done) struct keyring trusted = { 0 };
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (keyring_load(&trusted, &search->sources->trusted_keys, err) < 0)
        return -1;
    const struct registry_topic_source source = { search->fleet->name,
                                                  trusted.count > 0 ? &trusted : NULL };
    if (registry_topic_open(kafka, source.fleet, &reader, err) < 0)
        return -1;
    return registry_topic_follow(reader, &source, consider_publication, search, err);
}

static int find_unit(struct search *search, const struct kafka_options *kafka, struct error *err)
{
    const char *folder = search->sources->units_folder;
    if (folder && search_folders(search, folder, err) < 0)
        return -1;
    bool is_settled = search->found && (search->ran || search->version > 0);
    if (!is_settled && search_registry(search, kafka, err) < 0)
        return -1;
    if (search->has_rival)
        return error_set(err, ERR_USAGE,
                         "several units are named %.200s, and the output must fit the contract of "
                         "the one that ran; give --unit ID@VERSION, and the workers' --trust",
                         search->unit_id);
    if (!search->found)
        return error_set(
            err, ERR_USAGE,
            "the output must fit the contract of %.200s, which is neither in Redis nor "
            "in the registry; give --units, with that unit's folder as it was when it "
            "ran",
            search->unit_id);
    return 0;
}

/* A receipt of the first release names its unit's version only in a result, if it has one. */
static const struct json *unit_that_ran(const struct json *receipt)
{
    const struct json *ran = json_get(receipt, "unit");
    ran = json_is_set(ran) ? ran : json_at(receipt, "/result/unit");
    return json_is_set(ran) ? ran : NULL;
}

int output_check(const struct fleet *fleet, const struct contract_sources *sources,
                 const struct receipt_client *receipts, const struct kafka_options *kafka,
                 const struct json *receipt, const struct json *output, struct error *err)
{
    DONE(search_done)
    struct search search = { fleet, sources, json_get_string(receipt, "unit_id"),
                             .ran = unit_that_ran(receipt) };
    if (!search.unit_id)
        return 0; /* Only a unit has contracts. */
    if (sources->unit)
        free(request_split_unit(sources->unit, &search.version));

    DONE(contracts_done) struct contracts stored = { 0 };
    int is_stored = search.ran ? read_stored(&search, receipts, &stored, err) : 0;
    if (is_stored < 0 || (!is_stored && find_unit(&search, kafka, err) < 0))
        return -1;
    if (contracts_check(is_stored ? &stored : &search.found->contracts, SIDE_OUTPUT, output, err) ==
        0)
        return 0;
    error_append(err, ". Give an --output that the unit could have returned");
    return error_wrap(err, ERR_USAGE, "the receipt is left as it is");
}
