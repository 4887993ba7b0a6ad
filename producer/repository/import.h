/* From a git repository with a .zeroth.yaml to a unit. Everything here blocks. */
#pragma once

#include "shared/settings/settings.h"
#include "shared/unit/folder.h"

#define IMPORT_SETTINGS                                                                            \
    SETTING_COMMIT, SETTING_UNIT_ID, SETTING_UNIT_VERSION, SETTING_INPUT, SETTING_CEILING,         \
        SETTING_ALLOW_NETWORK, SETTING_STRICTNESS, SETTING_PYTHON

/* Whether an operand names a repository, and not a unit's folder or manifest. */
bool import_is_meant(const struct settings *settings, const char *location);

/* The seven steps, on files as they lie in a folder. `path` is that, or its .zeroth.yaml. */
int import_check(const struct settings *settings, const char *path, struct problems *problems,
                 struct error *err);

/* Checks a commit, makes its smoke run, and fills `folder` unless that adds a problem. */
int import_repository(const struct settings *settings, const char *location,
                      struct unit_folder *folder, struct problems *problems, struct error *err);
