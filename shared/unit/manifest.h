/* A unit's manifest: Zeroth's format, normalised and digested as Zeroth does it. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/json.h"
#include "shared/format/problems.h"
#include "shared/record/limits.h"

/* The file that makes a repository a unit, and where a run of that unit finds the checkout. */
#define REPOSITORY_CONFIG_FILE ".zeroth.yaml"
#define REPOSITORY_CHECKOUT_FOLDER "checkout"

enum unit_mode {
    MODE_NATIVE,
    MODE_WRAPPED_COMMAND,
    MODE_PROJECT,
    MODE_INLINE,
    MODE_REPOSITORY
};
enum input_mode {
    INPUT_JSON_STDIN,
    INPUT_CLI_ARGS,
    INPUT_ENV_VARS,
    INPUT_FILE_JSON
};
enum output_mode {
    OUTPUT_JSON_STDOUT,
    OUTPUT_TAGGED_STDOUT_JSON,
    OUTPUT_FILE_JSON,
    OUTPUT_TEXT_STDOUT,
    OUTPUT_EXIT_CODE_ONLY,
};

/* The names of these in a manifest, each list ended by NULL. */
extern const char *const unit_mode_names[];
extern const char *const input_mode_names[];
extern const char *const output_mode_names[];

/* Never changes once it is read. */
struct manifest {
    struct json *document; /* Normalised: every default is filled in. It lacks `integrity`. */
    struct json *integrity;
    struct digest digest; /* Of `document`. */
    const char *unit_id;
    int64_t version;
    enum unit_mode mode;
    enum input_mode input_mode;
    enum output_mode output_mode;
    bool states_side_effect; /* The document says false when its author said nothing. */
};

void manifest_free(struct manifest *manifest);
DEFINE_AUTO(struct manifest *, manifest_free)

/* Adds every problem, under the name `file`. Gives NULL if the shape is wrong; a manifest that only
 * breaks other rules is returned, so that further checks can add theirs. */
struct manifest *manifest_read(const struct json *document, const char *file,
                               struct problems *problems);

/* The manifest that stands for inline Python, as a document. `source` is a string from a tree. A
 * `timeout_seconds` of NULL states none. */
struct json *manifest_for_source(const char *unit_id, const char *source,
                                 const struct json *timeout_seconds);

/* `run_config.command`, or just `artifact_source.ref` if that is empty. */
struct strings manifest_command(const struct manifest *manifest);
