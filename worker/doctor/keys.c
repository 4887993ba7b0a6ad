/* The audit key, and the files of trusted keys. */
#include <sys/stat.h>

#include "worker/doctor/visit.h"

static bool has_any_of(const char *path, mode_t bits)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & bits);
}

static void examine_audit_key(struct findings *findings, const char *path)
{
    AUTO(key_free) struct key *key = NULL;
    struct error err;
    if (!path)
        findings_add(findings, GRADE_SKIPPED,
                     "no audit key is given, and a worker needs one to serve; make one with "
                     "`runfleet keygen FILE`, and give --audit-key FILE");
    else if (key_load_private(path, &key, &err) < 0)
        findings_fail(findings, &err,
                      "name a readable file with --audit-key, or make one with `runfleet keygen`");
    else if (has_any_of(path, S_IROTH | S_IWOTH | S_IWGRP))
        findings_add(findings, GRADE_WARNING,
                     "other users may read or change the audit key %s, and so forge the trail; "
                     "`chmod 600` it",
                     path);
    else
        findings_add(findings, GRADE_OK, "the audit key %s has the id %s", path, key_id(key));
}

static void examine_trust_file(struct findings *findings, const char *flag, const char *path)
{
    DONE(keyring_done) struct keyring ring = { 0 };
    AUTO_STRINGS struct strings paths = { 0 };
    strings_add(&paths, path);
    struct error err;
    if (keyring_load(&ring, &paths, &err) < 0) {
        error_prefix(&err, err.code, "--%s", flag);
        findings_fail(findings, &err, "give a FILE.pub that `runfleet keygen FILE` wrote");
    } else if (has_any_of(path, S_IWOTH | S_IWGRP)) {
        findings_add(findings, GRADE_WARNING,
                     "other users may add their keys to --%s %s; `chmod 644` it", flag, path);
    } else {
        findings_add(findings, GRADE_OK, "--%s %s has %zu key%s", flag, path, ring.count,
                     ring.count == 1 ? "" : "s");
    }
}

void examine_keys(struct visit *visit)
{
    static const enum setting_id lists[] = { SETTING_TRUST, SETTING_TRUST_BUILDS };
    visit->findings.check = "keys";
    examine_audit_key(&visit->findings, settings_text(visit->settings, SETTING_AUDIT_KEY));
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        const struct strings *paths = settings_list(visit->settings, lists[i]);
        for (size_t at = 0; at < paths->count; at++)
            examine_trust_file(&visit->findings, setting_table[lists[i]].name, paths->items[at]);
    }
}
