#include "shared/unit/batching.h"

const struct shape batch_members[] = {
    { "max", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "500" },
    { "wait_ms", SHAPE_INTEGER, .fallback = "200" },
    { 0 },
};

static int check_modes(const struct manifest *manifest, bool is_agent, struct error *err)
{
    if (is_agent)
        return error_set(err, ERR_MALFORMED,
                         "an agent takes one turn at a time; remove `batch` or `protocol`");
    if (manifest->input_mode != INPUT_JSON_STDIN)
        return error_set(err, ERR_MALFORMED,
                         "a unit reads its batch from stdin, so its input_mode must be json_stdin, "
                         "and not %s",
                         input_mode_names[manifest->input_mode]);
    if (manifest->output_mode == OUTPUT_TEXT_STDOUT ||
        manifest->output_mode == OUTPUT_EXIT_CODE_ONLY)
        return error_set(err, ERR_MALFORMED,
                         "a unit answers its batch with {\"outputs\": [...]}, which the "
                         "output_mode %s cannot carry; use json_stdout",
                         output_mode_names[manifest->output_mode]);
    return 0;
}

int batching_read(const struct json *stated, const struct manifest *manifest, bool is_agent,
                  struct batching *ret_batching, struct error *err)
{
    int64_t max = json_integer(json_get(stated, "max"), INT64_MAX);
    int64_t wait_ms = json_integer(json_get(stated, "wait_ms"), INT64_MAX);
    if (max > BATCH_SIZE_MAX)
        return error_set(err, ERR_MALFORMED, "max may be %d at most", BATCH_SIZE_MAX);
    if (wait_ms < 0 || wait_ms > BATCH_WAIT_MS_MAX)
        return error_set(err, ERR_MALFORMED, "wait_ms must be from 0 to %d", BATCH_WAIT_MS_MAX);
    if (check_modes(manifest, is_agent, err) < 0)
        return -1;
    *ret_batching = (struct batching){ (size_t)max, wait_ms };
    return 0;
}
