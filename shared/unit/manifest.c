#include "shared/unit/manifest.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/format/number.h"
#include "shared/unit/manifest_shape.h"

#define COMMIT_DIGITS 40

struct review {
    const struct json *document;
    const char *file;
    struct problems *problems;
};

static const char *text_at(const struct review *review, const char *pointer)
{
    return json_string(json_at(review->document, pointer));
}

static void require(const struct review *review, bool holds, const char *pointer, const char *code,
                    const char *message)
{
    if (!holds)
        problems_add(review->problems, review->file, pointer, code, "%s", message);
}

static void require_text(const struct review *review, const char *pointer, const char *code)
{
    require(review, !text_is_blank(text_at(review, pointer)), pointer, code, "must not be blank");
}

static void require_command(const struct review *review, const char *code)
{
    require(review, text_at(review, "/run_config/command/0"), "/run_config/command", code,
            "is empty; list the program and its arguments, such as [\"wc\", \"-c\"]");
}

static void require_digest(const struct review *review, const char *pointer)
{
    const char *hex = text_after(text_at(review, pointer), "sha256:");
    require(review, hex && text_is_hex(hex, DIGEST_DIGITS), pointer, "invalid_artifact_source",
            "must be \"sha256:\" and 64 lowercase hex digits");
}

static void review_cache_identity(const struct review *review)
{
    const char *pointer = "/cache_identity_fields";
    bool keys_filled = true;
    bool values_filled = true;
    JSON_FOR_EACH(field, json_at(review->document, pointer)) {
        keys_filled &= !text_is_blank(json_key(field));
        values_filled &= !text_is_blank(json_string(field));
    }
    require(review, keys_filled, pointer, "invalid_cache_identity", "must not have a blank key");
    require(review, values_filled, pointer, "invalid_cache_identity",
            "must not have a blank value");
}

static void review_repository(const struct review *review)
{
    const char *commit = "/artifact_source/commit_sha";
    require_digest(review, "/artifact_source/ref");
    require(review, text_is_hex(text_at(review, commit), COMMIT_DIGITS), commit,
            "invalid_artifact_source", "must be a whole commit id: 40 lowercase hex digits");
    require_digest(review, "/artifact_source/config_digest");
    require_command(review, "missing_command");

    const char *program = text_at(review, "/run_config/command/0");
    require(review, !program || text_equal(program, "python3"), "/run_config/command",
            "invalid_run_command", "must start with \"python3\"");
}

static void review_rules(const struct review *review, enum unit_mode mode)
{
    require_text(review, "/unit_id", "empty_unit_id");
    require_text(review, "/input_contract_ref", "invalid_input_contract");
    require_text(review, "/output_contract_ref", "invalid_output_contract");
    review_cache_identity(review);

    switch (mode) {
    case MODE_NATIVE:
        require_text(review, "/callable_ref", "missing_native_callable");
        break;
    case MODE_WRAPPED_COMMAND:
        require_command(review, "missing_command");
        break;
    case MODE_PROJECT:
        require_command(review, "missing_project_run_command");
        break;
    case MODE_INLINE:
        break;
    case MODE_REPOSITORY:
        review_repository(review);
        break;
    }
}

static bool has_canonical_form(const struct json *value)
{
    AUTO_BUFFER struct buffer scratch = { 0 };
    if (json_number_text(value))
        return number_add_canonical(&scratch, json_number_text(value));
    JSON_FOR_EACH(item, value)
        if (!has_canonical_form(item))
            return false;
    return true;
}

/* A timeout that is stated in one place holds in both. */
static void share_timeout(struct json *document)
{
    const char *key = "timeout_seconds";
    struct json *limits = json_get(document, "resource_limits");
    if (!json_is_set(json_get(document, key)))
        json_put(document, key, json_copy(json_get(limits, key)));
    else if (!json_is_set(json_get(limits, key)))
        json_put(limits, key, json_copy(json_get(document, key)));
}

static int choice(const struct json *document, const char *key, const char *const *names)
{
    return text_choice(json_get_string(document, key), names);
}

struct manifest *manifest_read(const struct json *document, const char *file,
                               struct problems *problems)
{
    AUTO_JSON struct json *normal = json_copy(document);
    struct review review = { normal, file, problems };
    struct shape shape = manifest_shape(normal);
    bool fits = shape_apply(&shape, normal, file, "", problems);
    bool finite = has_canonical_form(json_get(normal, "metadata"));
    require(&review, finite, "/metadata", SHAPE_ERROR,
            "holds a number that is too large for a double; put it in quotes");
    if (!fits || !finite)
        return NULL;

    share_timeout(normal);
    struct manifest *manifest = NEW(struct manifest);
    manifest->integrity = json_remove(normal, "integrity");
    manifest->digest = digest_of_json(normal);
    manifest->unit_id = json_get_string(normal, "unit_id");
    manifest->version = json_integer(json_get(normal, "version"), 1);
    manifest->mode = (enum unit_mode)choice(normal, "onboarding_mode", unit_mode_names);
    manifest->input_mode = (enum input_mode)choice(normal, "input_mode", input_mode_names);
    manifest->output_mode = (enum output_mode)choice(normal, "output_mode", output_mode_names);
    if (manifest->mode == MODE_NATIVE) {
        /* A function has an argument and a value whatever is stated. These are how they travel. */
        manifest->input_mode = INPUT_JSON_STDIN;
        manifest->output_mode = OUTPUT_FILE_JSON;
    }
    manifest->states_side_effect = json_get(document, "side_effect") != NULL;
    manifest->document = TAKE(normal);
    review_rules(&review, manifest->mode);
    return manifest;
}

void manifest_free(struct manifest *manifest)
{
    if (!manifest)
        return;
    json_free(manifest->document);
    json_free(manifest->integrity);
    free(manifest);
}

struct json *manifest_for_source(const char *unit_id, const char *source,
                                 const struct json *timeout_seconds)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    json_add_bytes_to(&bytes, source);
    AUTO_FREE char *ref = string_format("sha256:%s", digest_of(buffer_slice(&bytes)).text);
    AUTO_STRINGS struct strings command = { 0 };
    strings_add_split(&command, "python3 -I main.py", ' ');

    struct json *document = json_new_object();
    json_put_string(document, "unit_id", unit_id);
    json_put_string(document, "onboarding_mode", unit_mode_names[MODE_INLINE]);
    struct json *artifact = json_add(document, "artifact_source", json_new_object());
    json_put_string(artifact, "ref", ref);
    json_put_string(artifact, "source", source);
    struct json *run_config = json_add(document, "run_config", json_new_object());
    json_add(run_config, "command", json_new_strings(&command));
    json_put_string(document, "input_mode", input_mode_names[INPUT_JSON_STDIN]);
    json_put_string(document, "output_mode", output_mode_names[OUTPUT_JSON_STDOUT]);
    json_put_string(document, "input_contract_ref", "contract://inline-freeform");
    json_put_string(document, "output_contract_ref", "contract://inline-freeform");
    json_add(document, "timeout_seconds", json_copy(timeout_seconds));
    return document;
}

struct strings manifest_command(const struct manifest *manifest)
{
    struct strings command = { 0 };
    json_to_strings(json_at(manifest->document, "/run_config/command"), &command);
    if (command.count == 0)
        strings_add(&command, json_string(json_at(manifest->document, "/artifact_source/ref")));
    return command;
}
