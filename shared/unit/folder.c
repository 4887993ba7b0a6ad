#include "shared/unit/folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/encoding.h"
#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/format/yaml.h"
#include "shared/unit/content.h"
#include "shared/unit/hidden_problems.h"

static const char *const manifest_names[] = { "unit.json", "unit.yaml", "unit.yml" };

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static char *find_manifest(const char *path, struct problems *problems)
{
    if (!is_folder(path))
        return string_copy(path);

    AUTO_FREE char *found = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(manifest_names); i++) {
        AUTO_FREE char *candidate = path_join(path, manifest_names[i]);
        if (access(candidate, F_OK) < 0 && errno == ENOENT)
            continue;
        if (found) {
            problems_add(problems, path, "", "manifest_ambiguous", "has both %s and %s; keep one",
                         path_last(found), manifest_names[i]);
            return NULL;
        }
        found = TAKE(candidate);
    }
    if (!found)
        problems_add(problems, path, "", "manifest_missing",
                     "has neither unit.json nor unit.yaml; add one");
    return TAKE(found);
}

bool unit_folder_has_manifest(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(manifest_names); i++) {
        AUTO_FREE char *candidate = path_join(path, manifest_names[i]);
        if (access(candidate, F_OK) == 0)
            return true;
    }
    return false;
}

static char *find_id(const char *text)
{
    for (const char *at = text; (at = strstr(at, "unit_id"));) {
        const char *line = at;
        while (line > text && line[-1] != '\n')
            line--;
        at += strlen("unit_id");
        at += strspn(at, "\"' \t");
        if (*at != ':' || line[strspn(line, " \t")] == '#')
            continue;
        at += 1 + strspn(at + 1, " \t");
        const char *ends = *at == '"' ? "\"\r\n" : *at == '\'' ? "'\r\n" : " \t\r\n,[]{}";
        at += *at == '"' || *at == '\'';
        if (strcspn(at, ends) > 0)
            return memory_copy(at, strcspn(at, ends));
    }
    return NULL;
}

char *unit_folder_guess_id(const char *path)
{
    char *id = NULL;
    for (size_t i = 0; !id && i < ARRAY_LENGTH(manifest_names); i++) {
        AUTO_FREE char *file = path_join(path, manifest_names[i]);
        AUTO_BUFFER struct buffer text = { 0 };
        /* What was read before a failure may show it too. */
        text_file_read(file, MANIFEST_BYTES_MAX, &text, &(struct error){ 0 });
        id = find_id(buffer_text(&text));
    }
    return id;
}

void unit_folder_read_manifest(const char *path, struct unit_folder *folder,
                               struct problems *problems)
{
    const char *file = folder->manifest_path = find_manifest(path, problems);
    if (!file)
        return;

    const char *extension = strrchr(file, '.');
    bool is_yaml =
        extension && (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0);
    AUTO_BUFFER struct buffer text = { 0 };
    struct error err;
    if (text_file_read(file, MANIFEST_BYTES_MAX, &text, &err) < 0)
        problems_add(problems, file, "", "manifest_unreadable", "%s", err.message);
    else if (is_yaml ? yaml_parse(buffer_slice(&text), &folder->document, &err) < 0
                     : json_parse(buffer_slice(&text), &folder->document, &err) < 0)
        problems_add(problems, file, "", "syntax_error", "%s", err.message);
}

static void read_files(const char *path, struct tree *files, struct problems *problems)
{
    struct error err;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_record(&err, ERR_SYSTEM, errno, "open the folder");
    if (fd < 0 || tree_read_sources(files, fd, &err) < 0)
        problems_add(problems, path, "", "invalid_files", "%s", err.message);
    for (size_t i = 0; i < ARRAY_LENGTH(manifest_names); i++)
        tree_remove(files, manifest_names[i]);
}

static void read_all(const char *path, bool minds_integrity, struct unit_folder *folder,
                     struct problems *problems)
{
    size_t before = problems_total(problems);
    unit_folder_read_manifest(path, folder, problems);
    if (!folder->document)
        return;

    size_t first = problems->count;
    AUTO(unit_free) struct unit *unit = unit_new(folder->document, folder->manifest_path, problems);
    hidden_problems_add(folder->document, folder->manifest_path, first, problems);
    if (unit && minds_integrity)
        unit_check_integrity(unit, folder->manifest_path, problems);
    AUTO_TREE struct tree files = { 0 };
    DONE(contracts_done) struct contracts contracts = { 0 };
    if (is_folder(path)) {
        contracts_read(&contracts, folder->document, folder->manifest_path, path, problems);
        read_files(path, &files, problems);
        content_arrange(folder->document, folder->manifest_path, &files, problems);
    }
    if (!unit || problems_total(problems) > before)
        return;

    if (files.entries.count > 0) {
        folder->pack = tree_pack(&files);
        unit->files = digest_of(buffer_slice(&folder->pack));
    }
    unit->contracts = contracts;
    contracts = (struct contracts){ 0 };
    folder->unit = TAKE(unit);
}

void unit_folder_read(const char *path, struct unit_folder *folder, struct problems *problems)
{
    read_all(path, false, folder, problems);
}

void unit_folder_check(const char *path, struct unit_folder *folder, struct problems *problems)
{
    read_all(path, true, folder, problems);
}

int unit_folder_write(const char *path, const struct json *manifest, const struct tree *files,
                      struct error *err)
{
    AUTO_CLOSE int fd =
        folder_make(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "create the folder %s", path);
    if (tree_write_folder(files, fd, err) < 0)
        return -1;
    if (!manifest)
        return 0;
    AUTO_BUFFER struct buffer text = { 0 };
    json_write(&text, manifest, JSON_INDENTED);
    buffer_add_char(&text, '\n');
    return file_create(fd, manifest_names[0], 0644, buffer_slice(&text), err);
}

void unit_folder_done(struct unit_folder *folder)
{
    free(folder->manifest_path);
    json_free(folder->document);
    unit_free(folder->unit);
    buffer_done(&folder->pack);
    *folder = (struct unit_folder){ 0 };
}
