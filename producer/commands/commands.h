/* The commands of `runfleet`. Each file of this folder has one group of them. */
#pragma once

#include "shared/settings/command.h"

/* In the order of --help. */
#define COMMANDS(X)                                                                                \
    X(submit)                                                                                      \
    X(exec)                                                                                        \
    X(logs)                                                                                        \
    X(attach)                                                                                      \
    X(status)                                                                                      \
    X(cancel)                                                                                      \
    X(rerun)                                                                                       \
    X(pause)                                                                                       \
    X(resume)                                                                                      \
    X(top)                                                                                         \
    X(schedule_list)                                                                               \
    X(workspace_create)                                                                            \
    X(workspace_list)                                                                              \
    X(workspace_put)                                                                               \
    X(workspace_get)                                                                               \
    X(workspace_exec)                                                                              \
    X(workspace_shell)                                                                             \
    X(workspace_git_init)                                                                          \
    X(workspace_touch)                                                                             \
    X(workspace_delete)                                                                            \
    X(blob_put)                                                                                    \
    X(blob_get)                                                                                    \
    X(unit_init)                                                                                   \
    X(unit_import)                                                                                 \
    X(unit_validate)                                                                               \
    X(unit_digest)                                                                                 \
    X(unit_publish)                                                                                \
    X(unit_list)                                                                                   \
    X(unit_show)                                                                                   \
    X(unit_revoke)                                                                                 \
    X(cache_list)                                                                                  \
    X(cache_clear)                                                                                 \
    X(receipt_list)                                                                                \
    X(receipt_show)                                                                                \
    X(receipt_resolve)                                                                             \
    X(receipt_rebuild)                                                                             \
    X(receipt_reset)                                                                               \
    X(dead_list)                                                                                   \
    X(dead_redrive)                                                                                \
    X(audit_replay)                                                                                \
    X(audit_verify)                                                                                \
    X(audit_checkpoint)                                                                            \
    X(audit_reconcile)                                                                             \
    X(audit_report)                                                                                \
    X(keygen)                                                                                      \
    X(topics_create)                                                                               \
    X(topics_preview)                                                                              \
    X(topics_paused)

#define X(name) extern const struct command name##_command;
COMMANDS(X)
#undef X
