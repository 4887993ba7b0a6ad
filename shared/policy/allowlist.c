#include "shared/policy/allowlist.h"

#include "shared/base/encoding.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/yaml.h"
#include "shared/record/mount.h"

#define FILE_BYTES_MAX (256 * KIB)
#define ITEMS_MAX 256
#define USUALLY_BLOCKED                                                                            \
    ".ssh .gnupg .aws .env .env.local .env.*.local .env.production .netrc .npmrc .pypirc .pgpass " \
    ".git-credentials credentials id_rsa id_ecdsa id_ed25519 shadow passwd token "                 \
    "secret *.pem *.key *.p12 *.pfx .config/gcloud .git/config .docker/config.json .kube/config"

static const struct shape root_members[] = {
    { "path", SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NAME },
    { "read_only", SHAPE_BOOLEAN, .fallback = "true" },
    { 0 },
};
static const struct shape root = { .type = SHAPE_OBJECT, .members = root_members };
static const struct shape members[] = {
    { "roots", SHAPE_LIST, .size_max = ITEMS_MAX, .items = &root },
    { "blocked_patterns", SHAPE_LIST, .size_max = ITEMS_MAX, .items = &shape_name },
    { 0 },
};

static int add_roots(const struct json *roots, struct allowlist *allowlist, struct error *err)
{
    JSON_FOR_EACH(each, roots) {
        const char *path = json_get_string(each, "path");
        if (path[0] != '/')
            return error_set(err, ERR_USAGE, "the root \"%.200s\" must be an absolute path", path);
        AUTO_FREE char *text =
            string_format("%s:%s", path, json_is_true(json_get(each, "read_only")) ? "ro" : "rw");
        if (grant_add(&allowlist->grants, text, err) < 0)
            return -1;
    }
    return 0;
}

static int add_patterns(const struct json *patterns, struct allowlist *allowlist, struct error *err)
{
    if (!patterns)
        strings_add_split(&allowlist->blocked, USUALLY_BLOCKED, ' ');
    JSON_FOR_EACH(each, patterns) {
        AUTO_FREE char *clean = path_normalise(json_string(each));
        if (!clean || clean[0] == '/' || text_equal(clean, "."))
            return error_set(err, ERR_USAGE,
                             "the pattern \"%.200s\" could match nothing; give names, such as "
                             "*.pem or .kube/config",
                             json_string(each));
        strings_add_owned(&allowlist->blocked, TAKE(clean));
    }
    return 0;
}

static int read_file(const char *path, struct allowlist *allowlist, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *document = NULL;
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (text_file_read(path, FILE_BYTES_MAX, &text, err) < 0 ||
        (json_parse(buffer_slice(&text), &document, err) < 0 &&
         yaml_parse(buffer_slice(&text), &document, err) < 0))
        return -1;
    if (!shape_apply(&(struct shape){ .type = SHAPE_OBJECT, .members = members }, document, "", "",
                     &problems))
        return problems_to_error(&problems, ERR_USAGE, err);
    if (add_roots(json_get(document, "roots"), allowlist, err) < 0)
        return -1;
    return add_patterns(json_get(document, "blocked_patterns"), allowlist, err);
}

int allowlist_read(const struct settings *settings, struct allowlist *allowlist, struct error *err)
{
    const char *path = settings_text(settings, SETTING_MOUNT_ALLOWLIST);
    if (!path)
        return add_patterns(NULL, allowlist, err);
    return read_file(path, allowlist, err) < 0
               ? error_wrap(err, ERR_USAGE, "the --mount-allowlist %.200s", path)
               : 0;
}

int allowlist_read_with_flags(const struct settings *settings, struct allowlist *allowlist,
                              struct error *err)
{
    const struct strings *flags = settings_list(settings, SETTING_ALLOW_MOUNT);
    for (size_t i = 0; i < flags->count; i++)
        if (grant_add(&allowlist->grants, flags->items[i], err) < 0)
            return -1;
    return allowlist_read(settings, allowlist, err);
}

void allowlist_done(struct allowlist *allowlist)
{
    strings_done(&allowlist->grants);
    strings_done(&allowlist->blocked);
}
