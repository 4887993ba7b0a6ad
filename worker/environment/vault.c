#include "worker/environment/vault.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/record/secret_ref.h"

#define VARIABLE_PREFIX "RUNFLEET_SECRET_"
#define OPEN_TRIES 5

/* Drops a byte order mark, and the newline that an editor or `echo` puts after a single line. A
 * value of several lines, such as a key, keeps its last newline. A NUL must follow `text`. */
static struct slice without_editors_marks(struct slice text)
{
    text = utf8_skip_mark(text);
    struct slice line = { text.data, strcspn(text.data, "\r\n") };
    return text_trim(slice_from(text, line.size)).size > 0 ? text : line;
}

static int take_value(struct slice text, const char *where, char **ret_value, struct error *err)
{
    text = without_editors_marks(text);
    if (text_trim(text).size == 0)
        return error_set(err, ERR_SECRET_NOT_FOUND, "%s is empty; put the value in it", where);
    if (memchr(text.data, '\0', text.size) || !utf8_is_valid(text))
        return error_set(err, ERR_SECRET_NOT_FOUND,
                         "%s is not UTF-8 text; save it as that, and binary data as base64", where);
    *ret_value = memory_copy(text.data, text.size);
    return 0;
}

/* Kubernetes swaps a link and then removes the folder that it led to, so an open that is under way
 * may find nothing although the file was never absent. */
static int open_file(const char *path)
{
    for (int tries = 1;; tries++) {
        int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 || errno == EACCES || tries == OPEN_TRIES)
            return fd;
    }
}

static int read_file(int fd, const char *path, char **ret_value, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (fd_read_all(fd, SECRET_BYTES_MAX, &text) == 0)
        return take_value(buffer_slice(&text), path, ret_value, err);
    if (errno == EFBIG)
        return error_set(err, ERR_SECRET_NOT_FOUND,
                         "%s is larger than the limit of %zu bytes; grant it as a mount instead",
                         path, SECRET_BYTES_MAX);
    return error_errno(err, ERR_SECRET_NOT_FOUND, "read %s", path);
}

static char *variable_of(const char *ref)
{
    AUTO_FREE char *marker = secret_marker(ref);
    return string_format(VARIABLE_PREFIX "%s", marker);
}

static void list_granted(const struct policies *policies, struct strings *refs)
{
    for (size_t i = 0; i < policies->count; i++)
        JSON_FOR_EACH(granted, json_get(policies->items[i].document, "secrets"))
            JSON_FOR_EACH(ref, granted)
                if (!strings_contain(refs, json_string(ref)))
                    strings_add(refs, json_string(ref));
}

/* Refuses two secrets that map to one variable, as a grant of one would give away the other. */
static int check_variables(const struct vault *vault, const struct policies *policies,
                           struct error *err)
{
    AUTO_STRINGS struct strings refs = { 0 };
    list_granted(policies, &refs);
    AUTO_STRINGS struct strings owners = { 0 };
    for (size_t i = 0; i < refs.count; i++) {
        AUTO_FREE char *name = variable_of(refs.items[i]);
        const char *owner = strings_variable(&owners, name);
        if (owner)
            return error_set(err, ERR_USAGE,
                             "%s would be both the secret %s and the secret %s; rename one, or "
                             "keep them in files",
                             name, owner, refs.items[i]);
        if (strings_variable(&vault->variables, name))
            strings_set_variable(&owners, name, refs.items[i]);
    }
    return 0;
}

int vault_read_files(const char *folder, const struct policies *policies, struct strings *files,
                     struct error *err)
{
    if (!folder)
        return 0;
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, ERR_USAGE, "open the --secrets-dir %s", folder);

    AUTO_STRINGS struct strings refs = { 0 };
    list_granted(policies, &refs);
    for (size_t i = 0; i < refs.count; i++) {
        AUTO_FREE char *path = path_join(folder, refs.items[i]);
        AUTO_FREE char *value = NULL;
        AUTO_CLOSE int file = open_file(path);
        if (file >= 0 && read_file(file, path, &value, &(struct error){ 0 }) == 0)
            strings_set_variable(files, refs.items[i], value);
    }
    return 0;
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
    vault->folder = string_copy(folder);
    if (check_variables(vault, policies, err) < 0)
        return -1;
    return vault_read_files(folder, policies, &vault->kept, err);
}

int vault_renew(const struct vault *before, const char *folder, const struct strings *files,
                const struct policies *policies, struct vault *vault, struct error *err)
{
    vault->folder = string_copy(folder);
    strings_add_all(&vault->variables, &before->variables);
    strings_add_all(&vault->kept, files);
    return check_variables(vault, policies, err);
}

void vault_done(struct vault *vault)
{
    free(TAKE(vault->folder));
    strings_done(&vault->variables);
    strings_done(&vault->kept);
}

static int take_kept(const char *kept, const char *path, char **ret_value)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_warned))
        log_warning("the worker's user may not read %s, so runs get the value that it had at the "
                    "start or the last reload; to rotate such secrets, send the worker SIGHUP or "
                    "let --user read them",
                    path);
    *ret_value = string_copy(kept);
    return 0;
}

static int find(const struct vault *vault, const char *ref, char **ret_value, struct error *err)
{
    AUTO_FREE char *path = vault->folder ? path_join(vault->folder, ref) : NULL;
    AUTO_CLOSE int fd = path ? open_file(path) : -1;
    if (fd >= 0)
        return read_file(fd, path, ret_value, err);
    int cause = path ? errno : ENOENT;
    const char *kept = cause == EACCES ? strings_variable(&vault->kept, ref) : NULL;
    if (kept)
        return take_kept(kept, path, ret_value);
    if (cause != ENOENT && cause != EACCES)
        return error_errno(err, ERR_SECRET_NOT_FOUND, "read %s", path);

    AUTO_FREE char *name = variable_of(ref);
    const char *value = strings_variable(&vault->variables, name);
    if (value)
        return take_value(slice_of(value), name, ret_value, err);
    if (cause == EACCES)
        return error_set(err, ERR_SECRET_NOT_FOUND,
                         "its user may not read %s; allow that, or restart it as root", path);
    return error_set(err, ERR_SECRET_NOT_FOUND,
                     "put a file of that name in its --secrets-dir, or set %s", name);
}

int vault_read(const struct vault *vault, const struct request *request, const struct unit *unit,
               struct secrets *secrets, struct error *err)
{
    AUTO_STRINGS struct strings wanted = { 0 };
    access_list_secrets(request, unit, &wanted);
    for (size_t i = 0; i < wanted.count; i++) {
        const char *ref = strchr(wanted.items[i], '=') + 1;
        if (secrets_value(secrets, ref))
            continue;
        AUTO_FREE char *value = NULL;
        if (find(vault, ref, &value, err) < 0)
            return error_wrap(err, ERR_SECRET_NOT_FOUND, "the worker lacks the secret \"%s\"", ref);
        secrets_add(secrets, ref, value);
    }
    return 0;
}
