/* Finds secrets: in a folder with one file for each, or else in the worker's environment. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"
#include "worker/plan/secrets.h"

#define SECRET_BYTES_MAX (64 * KIB)

/* A zeroed struct is empty. It never changes once it is open, so any thread may use it. */
struct vault {
    char *folder;
    struct strings variables; /* The RUNFLEET_SECRET_* ones. */
    struct strings kept; /* REF=content, for the files as they were when the config was read. */
};

/* Call it before giving up root, and before any thread exists: it reads the files that the policies
 * grant, and wipes the variables from the process's environment. `folder` may be NULL. */
int vault_open(const char *folder, const struct policies *policies, struct vault *vault,
               struct error *err);
/* For a reload, with the rights of the start: adds REF=content for each file that is granted. */
int vault_read_files(const char *folder, const struct policies *policies, struct strings *files,
                     struct error *err);
/* For a reload: opens `vault` with those files, and with the variables of the vault `before`. */
int vault_renew(const struct vault *before, const char *folder, const struct strings *files,
                const struct policies *policies, struct vault *vault, struct error *err);
void vault_done(struct vault *vault);

/* Adds each secret that a request or its unit, which may be NULL, refers to. Files are read each
 * time, so that they can be rotated, unless only root may read them. Blocks. Fails with
 * ERR_SECRET_NOT_FOUND. */
int vault_read(const struct vault *vault, const struct request *request, const struct unit *unit,
               struct secrets *secrets, struct error *err);
