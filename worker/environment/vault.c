#include "worker/environment/vault.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/secret_ref.h"

#define VARIABLE_PREFIX "RUNFLEET_SECRET_"

/* An editor's or echo's newline is no part of a token, but a key of several lines may need its. */
static struct slice without_editors_marks(struct slice text)
{
    struct slice line = text = utf8_skip_mark(text);
    while (line.size > 0 && (line.data[line.size - 1] == '\n' || line.data[line.size - 1] == '\r'))
        line.size--;
    return memchr(line.data, '\n', line.size) ? text : line;
}

static int take_value(struct slice text, const char *where, char **ret_value, struct error *err)
{
    text = without_editors_marks(text);
    if (text.size == 0 || memchr(text.data, '\0', text.size) || !utf8_is_valid(text))
        return error_set(err, ERR_SECRET_NOT_FOUND,
                         "%s is empty, or is not UTF-8 text; store binary data as base64", where);
    *ret_value = memory_copy(text.data, text.size);
    return 0;
}

static int read_file(const char *path, char **ret_value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (file_read(AT_FDCWD, path, SECRET_BYTES_MAX, &text, err) < 0)
        return -1;
    return take_value(buffer_slice(&text), path, ret_value, err);
}

static void keep_granted(struct vault *vault, const struct policy *policy)
{
    JSON_FOR_EACH(granted, json_get(policy->document, "secrets")) {
        JSON_FOR_EACH(ref, granted) {
            AUTO_FREE char *path = path_join(vault->folder, json_string(ref));
            AUTO_FREE char *value = NULL;
            if (read_file(path, &value, &(struct error){ 0 }) == 0)
                strings_set_variable(&vault->at_start, json_string(ref), value);
        }
    }
}

int vault_open(const char *folder, const struct policies *policies, struct vault *vault,
               struct error *err)
{
    for (char **entry = environ; *entry; entry++) {
        char *value = strchr(*entry, '=');
        if (!value || !text_after(*entry, VARIABLE_PREFIX))
            continue;
        strings_add(&vault->variables, *entry);
        explicit_bzero(value + 1, strlen(value + 1)); /* What `ps e` shows. */
    }
    if (!folder)
        return 0;

    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_USAGE, "open the --secrets-dir %s", folder);
    vault->folder = string_copy(folder);
    for (size_t i = 0; i < policies->count; i++)
        keep_granted(vault, &policies->items[i]);
    return 0;
}

void vault_done(struct vault *vault)
{
    free(TAKE(vault->folder));
    strings_done(&vault->variables);
    strings_done(&vault->at_start);
}

static int find(const struct vault *vault, const char *ref, char **ret_value, struct error *err)
{
    AUTO_FREE char *path = vault->folder ? path_join(vault->folder, ref) : NULL;
    int cause = !path ? ENOENT : access(path, R_OK) < 0 ? errno : 0;
    const char *kept = cause == EACCES ? strings_variable(&vault->at_start, ref) : NULL;
    if (kept)
        return take_value(slice_of(kept), path, ret_value, err);
    if (cause == 0)
        return read_file(path, ret_value, err);

    AUTO_FREE char *marker = secret_marker(ref);
    AUTO_FREE char *name = string_format(VARIABLE_PREFIX "%s", marker);
    const char *value = strings_variable(&vault->variables, name);
    if (value)
        return take_value(slice_of(value), name, ret_value, err);
    return error_set(err, ERR_SECRET_NOT_FOUND,
                     "put a file of that name, which the worker's user may read, in its "
                     "--secrets-dir, or set %s",
                     name);
}

int vault_read(const struct vault *vault, const struct unit *unit, struct secrets *secrets,
               struct error *err)
{
    JSON_FOR_EACH(variable, json_get(unit->manifest->document, "environment_variables")) {
        const char *ref = json_get_string(variable, "secret_ref");
        if (!ref || !*ref || secrets_value(secrets, ref))
            continue;
        AUTO_FREE char *value = NULL;
        if (find(vault, ref, &value, err) < 0)
            return error_wrap(err, ERR_SECRET_NOT_FOUND, "the worker lacks the secret \"%s\"", ref);
        secrets_add(secrets, ref, value);
    }
    return 0;
}
