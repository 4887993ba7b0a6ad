/* How functions fail: they return -1 and fill in the caller's `struct error`, with a code for
 * programs and a message for people. Only whoever handles an error logs it. */
#pragma once

#include <stdbool.h>

#include "shared/base/memory.h"

/* A code is also a result's `reason`, so its published name never changes. The third column says
 * whether it means that nothing ran. */
#define ERROR_CODES(X)                                                                             \
    X(ERR_NONE, "none", false)                                                                     \
    X(ERR_USAGE, "usage", true)                                                                    \
    X(ERR_UNREACHABLE, "unreachable", true)                                                        \
    X(ERR_SYSTEM, "internal_error", false)                                                         \
    X(ERR_MALFORMED, "malformed", true)                                                            \
    X(ERR_INVALID_REQUEST, "invalid_request", true)                                                \
    X(ERR_UNIT_NOT_FOUND, "unit_not_found", true)                                                  \
    X(ERR_INPUT_INVALID, "input_invalid", true)                                                    \
    X(ERR_KIND_NOT_ALLOWED, "kind_not_allowed", true)                                              \
    X(ERR_RUNTIME_NOT_ALLOWED, "runtime_not_allowed", true)                                        \
    X(ERR_COMMAND_NOT_ALLOWED, "command_not_allowed", true)                                        \
    X(ERR_NO_TRUSTED_DIGEST, "no_trusted_digest_registered", true)                                 \
    X(ERR_TRUSTED_DIGEST_MISMATCH, "trusted_digest_mismatch", true)                                \
    X(ERR_MOUNT_NOT_ALLOWED, "mount_not_allowed", true)                                            \
    X(ERR_NETWORK_NOT_ALLOWED, "network_not_allowed", true)                                        \
    X(ERR_SECRET_NOT_ALLOWED, "secret_not_allowed", true)                                          \
    X(ERR_SECRET_NOT_FOUND, "secret_not_found", true)                                              \
    X(ERR_TENANT_MISMATCH, "tenant_mismatch", true)                                                \
    X(ERR_UNIT_NOT_ALLOWED, "unit_not_allowed", true)                                              \
    X(ERR_CONTAINER_NOT_ALLOWED, "container_not_allowed", true)                                    \
    X(ERR_IMAGE_UNAVAILABLE, "image_unavailable", true)                                            \
    X(ERR_FILES_NOT_ALLOWED, "files_not_allowed", true)                                            \
    X(ERR_SANDBOX_MISMATCH, "sandbox_mismatch", true)                                              \
    X(ERR_WORKSPACE_EXPIRED, "workspace_expired", true)                                            \
    X(ERR_UNIT_REVOKED, "unit_revoked", true)                                                      \
    X(ERR_FILES_UNAVAILABLE, "files_unavailable", true)                                            \
    X(ERR_NOT_SUPPORTED, "not_supported", true)                                                    \
    X(ERR_IDEMPOTENCY_CONFLICT, "idempotency_conflict", true)                                      \
    X(ERR_ISOLATION_UNAVAILABLE, "isolation_unavailable", true)                                    \
    X(ERR_EXCEEDS_MEMORY_BUDGET, "exceeds_memory_budget", true)                                    \
    X(ERR_DEADLINE_PASSED, "deadline_passed", true)                                                \
    X(ERR_TOO_MANY_DELAYED, "too_many_delayed", true)                                              \
    X(ERR_TOO_MANY_KEYS, "too_many_keys", true)                                                    \
    X(ERR_DRY_RUN, "dry_run", true)                                                                \
    X(ERR_NONZERO_EXIT, "nonzero_exit", false)                                                     \
    X(ERR_KILLED_BY_SIGNAL, "killed_by_signal", false)                                             \
    X(ERR_OUT_OF_MEMORY, "out_of_memory", false)                                                   \
    X(ERR_HOST_OUT_OF_MEMORY, "host_out_of_memory", false)                                         \
    X(ERR_COMMAND_NOT_FOUND, "command_not_found", false)                                           \
    X(ERR_BUILD_FAILED, "build_failed", false)                                                     \
    X(ERR_LOAD_FAILED, "load_failed", false)                                                       \
    X(ERR_STAGING_FAILED, "staging_failed", false)                                                 \
    X(ERR_OUTPUT_UNREADABLE, "output_unreadable", false)                                           \
    X(ERR_OUTPUT_INVALID, "output_invalid", false)                                                 \
    X(ERR_OUTPUT_TOO_LARGE, "output_too_large", false)                                             \
    X(ERR_AGENT_ERROR, "agent_error", false)                                                       \
    X(ERR_TOOL_FAILED, "tool_failed", false)                                                       \
    X(ERR_COLLECT_FAILED, "collect_failed", false)                                                 \
    X(ERR_BLOB_STORE_FULL, "blob_store_full", false)                                               \
    X(ERR_WORKSPACE_TOO_LARGE, "workspace_too_large", false)                                       \
    X(ERR_WORKSPACE_CONFLICT, "workspace_conflict", false)                                         \
    X(ERR_WORKSPACE_NOT_SAVED, "workspace_not_saved", false)                                       \
    X(ERR_RETRY_REFUSED, "retry_refused", false)                                                   \
    X(ERR_TOO_MANY_CRASHES, "too_many_crashes", false)                                             \
    X(ERR_RESOLVED_AS_FAILED, "resolved_as_failed", false)                                         \
    X(ERR_RESULT_REFUSED, "result_refused", false)                                                 \
    X(ERR_CANCELLED, "cancel_requested", false)                                                    \
    X(ERR_TIMEOUT, "timeout", false)                                                               \
    X(ERR_WORKER_LOST, "worker_lost", false)

enum error_code {
#define X(code, name, nothing_ran) code,
    ERROR_CODES(X)
#undef X
    ERROR_CODE_COUNT
};

enum exit_status {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_UNREACHABLE = 3,
};

struct error {
    enum error_code code;
    char message[640]; /* Action, object, cause and, where there is one, the remedy. */
    int number;        /* The errno that caused it, or 0. */
};

/* These are -1, so that one statement records an error and returns. They are macros so that
 * the compiler and the analyser see that too. */
#define error_set(err, code, ...) (error_record(err, code, 0, __VA_ARGS__), -1)
/* The message becomes "cannot ACTION: what errno says". */
#define error_errno(err, code, ...) (error_record(err, code, errno, __VA_ARGS__), -1)
/* The same, for a system call that fails while a sandbox is made. */
#define error_unavailable(err, ...) error_errno(err, ERR_ISOLATION_UNAVAILABLE, __VA_ARGS__)
/* Puts context and a colon before the message, and replaces the code. */
#define error_wrap(err, code, ...) (error_prefix(err, code, __VA_ARGS__), -1)

/* Neither allocates nor changes errno. */
void error_record(struct error *err, enum error_code code, int number, const char *format, ...)
    PRINTF_LIKE(4, 5);
void error_prefix(struct error *err, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

const char *error_name(enum error_code code);
bool error_means_nothing_ran(enum error_code code);
enum exit_status error_exit_status(const struct error *err);
