#include "shared/unit/contract.h"

#include <unistd.h>

#include "shared/base/encoding.h"
#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

const char *const side_names[SIDE_COUNT] = { "input", "output" };

static const char *const freeform_names[] = { "freeform", "inline-freeform", "repo-freeform",
                                              NULL };
static const char *const ref_pointers[] = { "/input_contract_ref", "/output_contract_ref" };
static const char *const problem_codes[] = { "invalid_input_contract", "invalid_output_contract" };

int contracts_set(struct contracts *contracts, enum side side, const struct json *document,
                  struct error *err)
{
    if (!json_is_set(document))
        return 0;
    contracts->documents[side] = json_copy(document);
    return schema_compile(document, &contracts->schemas[side], err);
}

static void read_file(struct contracts *contracts, enum side side, const char *path,
                      struct problems *problems)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *document = NULL;
    struct error err;
    const char *code = problem_codes[side];
    if (text_file_read(path, CONTRACT_BYTES_MAX, &text, &err) < 0 ||
        json_parse(buffer_slice(&text), &document, &err) < 0)
        problems_add(problems, path, "", code, "%s", err.message);
    else if (!json_is_set(document))
        problems_add(problems, path, "", code, "null is not a schema; write {} to admit anything");
    else if (contracts_set(contracts, side, document, &err) < 0)
        schema_review(document, path, code, problems);
}

void contracts_read(struct contracts *contracts, const struct json *manifest,
                    const char *manifest_path, const char *folder, struct problems *problems)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        const char *ref = json_string(json_at(manifest, ref_pointers[side]));
        const char *name = text_after(ref, "contract://");
        if (!ref || text_is_blank(ref) || (name && text_choice(name, freeform_names) >= 0))
            continue; /* The manifest's own checks tell of a ref that is missing. */

        AUTO_FREE char *clean = name && *name ? path_normalise(name) : NULL;
        AUTO_FREE char *inner = string_format("contracts/%s.json", clean ? clean : "");
        AUTO_FREE char *path = path_join(folder, inner);
        if (!clean)
            problems_add(problems, manifest_path, ref_pointers[side], problem_codes[side],
                         "must be contract://NAME, for the schema in contracts/NAME.json, or "
                         "contract://freeform");
        else if (access(path, F_OK) < 0 && errno == ENOENT)
            problems_add(problems, manifest_path, ref_pointers[side], problem_codes[side],
                         "the unit has no %s; add that JSON Schema, or name contract://freeform",
                         inner);
        else
            read_file(contracts, side, path, problems);
    }
}

void contracts_done(struct contracts *contracts)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        json_free(TAKE(contracts->documents[side]));
        schema_free(TAKE(contracts->schemas[side]));
    }
}

struct json *contracts_to_json(const struct contracts *contracts)
{
    struct json *object = json_new_object();
    for (enum side side = 0; side < SIDE_COUNT; side++)
        json_add(object, side_names[side], json_copy(contracts->documents[side]));
    return object;
}

int contracts_check(const struct contracts *contracts, enum side side, const struct json *value,
                    struct error *err)
{
    if (!contracts->schemas[side] || schema_check(contracts->schemas[side], value, err) == 0)
        return 0;
    return error_wrap(err, side == SIDE_INPUT ? ERR_INPUT_INVALID : ERR_OUTPUT_INVALID,
                      "the %s breaks the unit's contract", side_names[side]);
}
