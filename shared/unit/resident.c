#include "shared/unit/resident.h"

#include <math.h>

const struct shape resident_members[] = {
    { "max_runs", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "10000" },
    { "idle_seconds", SHAPE_NUMBER, SHAPE_POSITIVE, .fallback = "60" },
    { "load_seconds", SHAPE_NUMBER, SHAPE_POSITIVE, .fallback = "300" },
    { 0 },
};

static int read_ms(const struct json *stated, const char *key, int most_seconds, int64_t *ret_ms,
                   struct error *err)
{
    double seconds = json_double(json_get(stated, key), 0);
    if (seconds > most_seconds)
        return error_set(err, ERR_MALFORMED, "%s may be %d at most", key, most_seconds);
    *ret_ms = llround(ceil(seconds * 1e3));
    return 0;
}

static int check_modes(const struct manifest *manifest, bool is_agent, struct error *err)
{
    if (is_agent)
        return error_set(err, ERR_MALFORMED,
                         "an agent has a protocol of its own, with one turn for each process; "
                         "remove `resident` or `protocol`");
    if (manifest->mode == MODE_NATIVE)
        return 0;
    if (manifest->input_mode != INPUT_JSON_STDIN)
        return error_set(err, ERR_MALFORMED,
                         "a resident reads each input from a line of stdin, so its input_mode must "
                         "be json_stdin, and not %s",
                         input_mode_names[manifest->input_mode]);
    if (manifest->output_mode != OUTPUT_JSON_STDOUT)
        return error_set(err, ERR_MALFORMED,
                         "a resident answers each run with a line on stdout, so its output_mode "
                         "must be json_stdout, and not %s",
                         output_mode_names[manifest->output_mode]);
    return 0;
}

int residence_read(const struct json *stated, const struct manifest *manifest, bool is_agent,
                   struct residence *ret_residence, struct error *err)
{
    struct residence residence = { json_integer(json_get(stated, "max_runs"), INT64_MAX), 0, 0 };
    if (check_modes(manifest, is_agent, err) < 0 ||
        read_ms(stated, "idle_seconds", RESIDENT_IDLE_SECONDS_MAX, &residence.idle_ms, err) < 0 ||
        read_ms(stated, "load_seconds", RESIDENT_LOAD_SECONDS_MAX, &residence.load_ms, err) < 0)
        return -1;
    *ret_residence = residence;
    return 0;
}
