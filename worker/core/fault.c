#include "worker/core/fault.h"

#include <errno.h>

bool fault_is_operators(enum error_code code)
{
    switch (code) {
    /* The unit. */
    case ERR_UNIT_NOT_FOUND:
    case ERR_UNIT_REVOKED:
    case ERR_FILES_UNAVAILABLE:
    case ERR_NO_TRUSTED_DIGEST:
    case ERR_TRUSTED_DIGEST_MISMATCH:
    case ERR_BUILD_FAILED:
    case ERR_LOAD_FAILED:
    case ERR_COMMAND_NOT_FOUND:
    case ERR_STAGING_FAILED:
    case ERR_IMAGE_UNAVAILABLE:
    /* The policy. */
    case ERR_KIND_NOT_ALLOWED:
    case ERR_UNIT_NOT_ALLOWED:
    case ERR_RUNTIME_NOT_ALLOWED:
    case ERR_COMMAND_NOT_ALLOWED:
    case ERR_MOUNT_NOT_ALLOWED:
    case ERR_NETWORK_NOT_ALLOWED:
    case ERR_SECRET_NOT_ALLOWED:
    case ERR_CONTAINER_NOT_ALLOWED:
    case ERR_FILES_NOT_ALLOWED:
    /* The worker and its host. */
    case ERR_SECRET_NOT_FOUND:
    case ERR_ISOLATION_UNAVAILABLE:
    case ERR_EXCEEDS_MEMORY_BUDGET:
    case ERR_HOST_OUT_OF_MEMORY:
    case ERR_NOT_SUPPORTED:
    case ERR_UNREACHABLE:
    case ERR_SYSTEM:
    case ERR_USAGE:
    case ERR_MALFORMED:
        return true;
    /* The record, or what was asked of it. */
    case ERR_NONE:
    case ERR_INVALID_REQUEST:
    case ERR_INPUT_INVALID:
    case ERR_IDEMPOTENCY_CONFLICT:
    case ERR_TENANT_MISMATCH:
    case ERR_DEADLINE_PASSED:
    case ERR_TOO_MANY_DELAYED:
    case ERR_TOO_MANY_KEYS:
    case ERR_DRY_RUN:
    case ERR_CANCELLED:
    case ERR_TOO_MANY_CRASHES:
    case ERR_WORKSPACE_EXPIRED:
    case ERR_SANDBOX_MISMATCH:
    /* What became of a run that did start. */
    case ERR_NONZERO_EXIT:
    case ERR_KILLED_BY_SIGNAL:
    case ERR_OUT_OF_MEMORY:
    case ERR_OUTPUT_UNREADABLE:
    case ERR_OUTPUT_INVALID:
    case ERR_OUTPUT_TOO_LARGE:
    case ERR_AGENT_ERROR:
    case ERR_TOOL_FAILED:
    case ERR_COLLECT_FAILED:
    case ERR_BLOB_STORE_FULL:
    case ERR_WORKSPACE_TOO_LARGE:
    case ERR_WORKSPACE_CONFLICT:
    case ERR_WORKSPACE_NOT_SAVED:
    case ERR_RETRY_REFUSED:
    case ERR_RESOLVED_AS_FAILED:
    case ERR_RESULT_REFUSED:
    case ERR_TIMEOUT:
    case ERR_WORKER_LOST:
    case ERROR_CODE_COUNT:
        break;
    }
    return false;
}

bool fault_is_full_disk(const struct error *err)
{
    return err->code != ERR_NONE && (err->number == ENOSPC || err->number == EDQUOT);
}

bool fault_is_small_disk(const struct error *err)
{
    return err->code == ERR_STAGING_FAILED && err->number == EFBIG;
}

bool fault_is_disks(const struct error *err)
{
    return fault_is_full_disk(err) || fault_is_small_disk(err) ||
           (err->code != ERR_NONE && (err->number == EROFS || err->number == EIO));
}

void fault_describe_lost_lease(struct error *ret_verdict)
{
    error_record(ret_verdict, ERR_WORKSPACE_CONFLICT, 0,
                 "the run's changes are not saved, as the workspace was deleted, or passed to "
                 "another run while this worker was silent; look at it, and send a new request");
}

int64_t fault_wait_ms(int64_t lasted_ms, bool is_costly)
{
    int64_t longest_ms = is_costly ? FAULT_COSTLY_WAIT_LONGEST_MS : FAULT_WAIT_LONGEST_MS;
    int64_t wait_ms = lasted_ms / 2;
    if (wait_ms < FAULT_WAIT_LEAST_MS)
        return FAULT_WAIT_LEAST_MS;
    return wait_ms < longest_ms ? wait_ms : longest_ms;
}
