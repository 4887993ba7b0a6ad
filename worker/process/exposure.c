#include "worker/process/exposure.h"

#include <stdlib.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"

static int check_outside(const char *path, const char *shown, const char *to_whom,
                         struct error *err)
{
    AUTO_FREE char *real = realpath(shown, NULL);
    if (!real || !path_within(path, real))
        return 0;
    return error_set(err, ERR_USAGE, "the --secrets-dir %s lies in %s, which %s; move it", path,
                     shown, to_whom);
}

/* The interpreter of a container is a bare name. */
static int check_outside_python(const char *path, const char *python, struct error *err)
{
    AUTO_FREE char *prefix = text_after(python, "/") ? mount_python_prefix(python) : NULL;
    return prefix ? check_outside(path, prefix, "every run sees, as --python lies there", err) : 0;
}

static int check_outside_grants(const char *path, const struct policies *policies,
                                struct error *err)
{
    AUTO_STRINGS struct strings grants = { 0 };
    for (size_t i = 0; i < policies->count; i++)
        policy_add_grants(&policies->items[i], &grants);
    for (size_t i = 0; i < grants.count; i++) {
        DONE(grant_done) struct grant grant = { 0 };
        if (grant_parse(grants.items[i], &grant, err) < 0 ||
            check_outside(path, grant.path, "a policy lets runs mount", err) < 0)
            return -1;
    }
    return 0;
}

int exposure_check(const struct settings *settings, const struct policies *policies,
                   const char *python, struct error *err)
{
    const char *given = settings_text(settings, SETTING_SECRETS_DIR);
    AUTO_FREE char *path = given ? realpath(given, NULL) : NULL;
    if (!path)
        return 0;
    const struct strings *shown = settings_list(settings, SETTING_SHOW_PATH);
    for (size_t i = 0; i < shown->count; i++)
        if (check_outside(path, shown->items[i], "every run sees, by --show-path", err) < 0)
            return -1;
    AUTO_FREE char *real_python = realpath(python, NULL);
    if (check_outside(path, "/usr", "every run sees", err) < 0 ||
        check_outside_python(path, python, err) < 0 ||
        check_outside_python(path, real_python, err) < 0)
        return -1;
    return check_outside_grants(path, policies, err);
}
