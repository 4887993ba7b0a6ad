#include "shared/record/files.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/files/entry.h"
#include "shared/files/glob.h"
#include "shared/files/tree.h"
#include "shared/format/base64.h"

#define invalid(err, ...) error_set(err, ERR_INVALID_REQUEST, __VA_ARGS__)

static const struct shape file_members[] = {
    { "path", SHAPE_STRING, .rules = SHAPE_NO_NUL },
    { .key = "mode" },
    { "read_only", .type = SHAPE_BOOLEAN },
    { "text", .type = SHAPE_STRING },
    { "base64", .type = SHAPE_STRING },
    { "blob", .type = SHAPE_STRING },
    { "tree", .type = SHAPE_STRING },
    { "link", SHAPE_STRING, SHAPE_NAME, .size_max = ENTRY_PATH_BYTES_MAX },
    { "folder", .type = SHAPE_BOOLEAN },
    { "from", SHAPE_STRING, SHAPE_NAME, .size_max = ARTIFACT_NAME_BYTES_MAX },
    { 0 },
};
const struct shape file_shape = { .type = SHAPE_OBJECT, .members = file_members };

const struct shape collect_members[] = {
    { "globs", SHAPE_LIST, SHAPE_REQUIRED, .size_max = GLOBS_MAX, .items = &shape_string },
    { "max_files", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    { "max_file_bytes", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    { "max_total_bytes", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    { "inline", SHAPE_BOOLEAN, .fallback = "true" },
    { "save", SHAPE_BOOLEAN, .fallback = "false" },
    { "name_template", SHAPE_STRING, SHAPE_NO_NUL, "\"\"", .size_max = 256 },
    { 0 },
};

int file_mode_read(const struct json *value, int64_t fallback, int64_t *ret_mode, struct error *err)
{
    const char *text = json_string(value);
    const char *digits = text_after(text, "0o") ? text + 2 : text;
    *ret_mode = json_is_set(value) ? json_integer(value, -1) : fallback;
    if (digits && *digits && strlen(digits) <= 4 && !digits[strspn(digits, "01234567")])
        *ret_mode = strtol(digits, NULL, 8);
    if (json_is_set(value) && (*ret_mode < 0 || *ret_mode > ENTRY_MODE_BITS))
        return invalid(err, "a mode must be octal digits in a string, from \"000\" to \"777\", or "
                            "that number itself, such as 420 for \"644\"");
    return 0;
}

static int read_inner_path(const char *given, bool may_be_top, char **ret_path, struct error *err)
{
    if (entry_clean_path(given, may_be_top, ret_path, err) == 0)
        return 0;
    err->code = ERR_INVALID_REQUEST;
    return -1;
}

static int read_artifact(const char *name, struct file_spec *spec, struct error *err)
{
    const char *at = strrchr(name, '@');
    bool has_version = at && at[1] && !at[1 + strspn(at + 1, "0123456789")];
    spec->source = FILE_FROM_ARTIFACT;
    spec->value = memory_copy(name, has_version ? (size_t)(at - name) : strlen(name));
    if (!*spec->value ||
        (has_version && (!text_to_integer(at + 1, &spec->version) || spec->version < 1)))
        return invalid(err, "an artifact is artifact://NAME, or NAME@VERSION from 1 on");
    return 0;
}

static int read_origin(const char *from, struct file_spec *spec, struct error *err)
{
    const char *rest;
    if ((rest = text_after(from, "artifact://")))
        return read_artifact(rest, spec, err);
    if ((rest = text_after(from, "host://"))) {
        spec->source = FILE_FROM_HOST;
        spec->value = path_normalise(rest);
        return spec->value && spec->value[0] == '/'
                   ? 0
                   : invalid(err, "host:// takes an absolute path without \"..\", as in "
                                  "host:///data/in.csv");
    }
    spec->source = FILE_FROM_WORKSPACE;
    if ((rest = text_after(from, "workspace://")))
        return read_inner_path(rest, false, &spec->value, err);
    if (!(rest = text_after(from, "skill://")))
        return invalid(err,
                       "`from` must start with artifact://, host://, workspace:// or skill://");
    AUTO_FREE char *inner = NULL;
    if (read_inner_path(rest, false, &inner, err) < 0)
        return -1;
    spec->value = path_join("skills", inner);
    return 0;
}

static int read_source(const struct json *file, struct file_spec *spec, struct error *err)
{
    static const char *const keys[] = {
        "text", "base64", "blob", "tree", "link", "folder", "from"
    };
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        const struct json *value = json_get(file, keys[i]);
        if (json_string(value) || json_is_true(value)) {
            spec->source = (enum file_source)i;
            count++;
        }
    }
    if (count != 1)
        return invalid(err, "needs exactly one of text, base64, blob, tree, link, folder and from");
    const char *value = json_get_string(file, keys[spec->source]);
    if (spec->source > FILE_FOLDER)
        return read_origin(value, spec, err);

    spec->value = string_copy(value);
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (spec->source == FILE_BASE64 && !base64_decode(&bytes, value))
        return invalid(err, "`base64` is not base64; for text as it is, use `text`");
    if ((spec->source == FILE_BLOB || spec->source == FILE_TREE) &&
        !text_is_hex(value, DIGEST_DIGITS))
        return invalid(err, "a blob is named by its SHA-256, in 64 lowercase hex digits");
    return 0;
}

int file_spec_read(const struct json *file, struct file_spec *spec, struct error *err)
{
    if (read_source(file, spec, err) < 0)
        return -1;
    enum file_source source = spec->source;
    const char *path = json_get_string(file, "path");
    if (!path && source < FILE_FROM_ARTIFACT)
        return invalid(err, "needs a `path`");
    AUTO_FREE char *usual = path ? NULL : path_join(INPUTS_FOLDER, path_last(spec->value));
    spec->is_read_only = json_is_true(json_get(file, "read_only"));
    bool may_be_top = !spec->is_read_only && (source == FILE_TREE || source >= FILE_FROM_HOST);
    int64_t mode;
    if (read_inner_path(path ? path : usual, may_be_top, &spec->path, err) < 0 ||
        file_mode_read(json_get(file, "mode"), source == FILE_FOLDER ? 0755 : 0644, &mode, err) < 0)
        return -1;
    spec->mode = (unsigned)mode;

    if (json_is_set(json_get(file, "mode")) &&
        (source == FILE_TREE || source == FILE_LINK || source >= FILE_FROM_HOST))
        return invalid(err, "a copy or a whole folder keeps its own modes, and a link has none; "
                            "leave out `mode`");
    if (spec->is_read_only && (source == FILE_LINK || source == FILE_FROM_WORKSPACE))
        return invalid(err, "a link, or a copy from the workspace, cannot be read-only; stage its "
                            "source so");
    if (source == FILE_LINK && !tree_link_stays_inside(spec->path, spec->value))
        return invalid(err, "the link to \"%.200s\" leaves the workspace; make it relative",
                       spec->value);
    return 0;
}

void file_spec_done(struct file_spec *spec)
{
    free(spec->path);
    free(spec->value);
    *spec = (struct file_spec){ 0 };
}

bool file_spec_is_mounted(const struct file_spec *spec)
{
    return spec->is_read_only || spec->source == FILE_FROM_HOST;
}

static char *replace_variable(const char *glob)
{
    static const char *const folders[][2] = {
        { "WORKSPACE_DIR", "." },
        { "SKILLS_DIR", "skills" },
        { "WORK_DIR", "work" },
        { "OUTPUT_DIR", OUTPUT_FOLDER },
    };
    for (size_t i = 0; i < 2 * ARRAY_LENGTH(folders); i++) {
        AUTO_FREE char *variable = string_format(i % 2 ? "${%s}" : "$%s", folders[i / 2][0]);
        const char *rest = text_after(glob, variable);
        if (rest && (*rest == '/' || !*rest))
            return string_format("%s%s", folders[i / 2][1], rest);
    }
    return string_copy(glob);
}

static int read_limit(const struct json *collect, const char *key, int64_t fallback, int64_t most,
                      int64_t *ret_limit, struct error *err)
{
    *ret_limit =
        json_get(collect, key) ? json_integer(json_get(collect, key), INT64_MAX) : fallback;
    return *ret_limit > most ? invalid(err, "%s may be at most %lld", key, (long long)most) : 0;
}

int collect_spec_read(const struct json *collect, struct collect_spec *spec, struct error *err)
{
    JSON_FOR_EACH(each, json_get(collect, "globs")) {
        AUTO_FREE char *glob = replace_variable(json_string(each));
        if (!text_is_blank(glob) && glob_expand(glob, &spec->globs, err) < 0)
            return error_wrap(err, ERR_INVALID_REQUEST, "the glob \"%.100s\"", json_string(each));
    }
    spec->is_inline = json_is_true(json_get(collect, "inline"));
    spec->saves = json_is_true(json_get(collect, "save"));
    spec->name_prefix = string_copy(json_get_string(collect, "name_template"));
    if (read_limit(collect, "max_files", 100, COLLECT_FILES_MAX, &spec->files, err) < 0 ||
        read_limit(collect, "max_file_bytes", 4 * MIB, COLLECT_BYTES_MAX, &spec->file_bytes, err) <
            0)
        return -1;
    int64_t usual_total =
        spec->file_bytes > (int64_t)(64 * MIB) ? spec->file_bytes : (int64_t)(64 * MIB);
    return read_limit(collect, "max_total_bytes", usual_total, COLLECT_BYTES_MAX,
                      &spec->total_bytes, err);
}

void collect_spec_done(struct collect_spec *spec)
{
    strings_done(&spec->globs);
    free(TAKE(spec->name_prefix));
}

bool files_name_blobs(const struct json *files)
{
    JSON_FOR_EACH(file, files) {
        DONE(file_spec_done) struct file_spec spec = { 0 };
        if (file_spec_read(file, &spec, &(struct error){ 0 }) == 0 &&
            (spec.source == FILE_BLOB || spec.source == FILE_TREE ||
             spec.source == FILE_FROM_ARTIFACT))
            return true;
    }
    return false;
}
