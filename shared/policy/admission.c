#include "shared/policy/admission.h"

#include "shared/base/text.h"
#include "shared/policy/access.h"
#include "shared/policy/bound_record.h"
#include "shared/policy/container_grants.h"
#include "shared/policy/file_access.h"
#include "shared/record/code.h"
#include "shared/record/tool.h"

#define INLINE_UNIT_ID "inline"
#define SHOWN_NAME_BYTES 64

int admit_form(const struct kafka_record *record, struct error *err)
{
    if (record->form != RECORD_UNREADABLE)
        return 0;
    return error_set(err, ERR_INVALID_REQUEST, "%.*s", (int)record->value.size, record->value.data);
}

int admit_tenant(const struct policy *policy, const struct kafka_record *record, struct error *err)
{
    struct slice named = kafka_record_header(record, HEADER_TENANT);
    if (!named.data || slice_equal(named, slice_of(policy->tenant)))
        return 0;
    AUTO_BUFFER struct buffer shown = { 0 };
    text_add_printable(&shown, utf8_prefix(named, SHOWN_NAME_BYTES));
    return error_set(err, ERR_TENANT_MISMATCH,
                     "the request is for the tenant %s, but those on %.100s run as %.100s; name a "
                     "--topic of that tenant, or give --tenant %.100s",
                     buffer_text(&shown), policy->topic, policy->tenant, policy->tenant);
}

char *admit_idempotency_key(const struct policy *policy, const struct request *request,
                            const char *run_id)
{
    if (request->idempotency_key)
        return string_copy(request->idempotency_key);
    AUTO_FREE char *key = policy->dedupes_events ? context_event_key(&request->context) : NULL;
    if (!key)
        return string_copy(run_id);
    return request->is_element ? element_name(key, request->element_index) : TAKE(key);
}

int admit_make_inline_unit(const struct request *request, struct unit **ret_unit, struct error *err)
{
    const char *source = json_get_string(request->body, "source");
    AUTO_JSON struct json *manifest = manifest_for_source(INLINE_UNIT_ID, source, NULL);
    AUTO_PROBLEMS struct problems problems = { 0 };
    *ret_unit = unit_new(manifest, "", &problems);
    return problems_to_error(&problems, ERR_INVALID_REQUEST, err);
}

static int admit_program(const struct policy *policy, const char *runtime, const char *program,
                         struct error *err)
{
    if (policy->runtimes.count > 0 && !strings_contain(&policy->runtimes, runtime))
        return error_set(err, ERR_RUNTIME_NOT_ALLOWED,
                         "the runtime \"%s\" is not on the allow-list; see --allow-runtime, or "
                         "`runtimes` in the policy",
                         runtime);
    if (policy->commands.count > 0 && !strings_contain(&policy->commands, program))
        return error_set(err, ERR_COMMAND_NOT_ALLOWED,
                         "the command \"%.200s\" is not on the allow-list; see --allow-command, or "
                         "`commands` in the policy",
                         program);
    return 0;
}

int admit_manifest(const struct policy *policy, const struct manifest *manifest,
                   const char *trusted_digest, struct error *err)
{
    AUTO_STRINGS struct strings command = manifest_command(manifest);
    const char *runtime = json_get_string(manifest->document, "runtime");
    if (admit_program(policy, runtime, command.items[0], err) < 0)
        return -1;
    if (!trusted_digest)
        return error_set(err, ERR_NO_TRUSTED_DIGEST, "nobody has vouched for the unit \"%s\"",
                         manifest->unit_id);
    if (!text_equal(trusted_digest, manifest->digest.text))
        return error_set(err, ERR_TRUSTED_DIGEST_MISMATCH,
                         "the manifest's digest is %s, but its integrity.digest is %.80s; undo "
                         "the change to the manifest, or update that",
                         manifest->digest.text, trusted_digest);
    return 0;
}

int admit_kind(const struct policy *policy, const struct request *request, struct error *err)
{
    const char *kind = request_kind_names[request->kind];
    if (!policy->allows[request->kind])
        return error_set(err, ERR_KIND_NOT_ALLOWED,
                         "the policy of %s does not allow `%s` requests; see --allow %s, or "
                         "`allow` in the policy",
                         policy->topic, kind, kind);

    if (request->kind == KIND_UNIT && !policy_names_unit(policy, "units", request->unit_id))
        return error_set(err, ERR_UNIT_NOT_ALLOWED,
                         "the policy of %s does not list \"%.256s\" under `units`", policy->topic,
                         request->unit_id);
    return 0;
}

static int admit_network(const struct policy *policy, const struct request *request,
                         const struct unit *unit, struct error *err)
{
    const char *id = unit->manifest->unit_id;
    if (unit_wants_network(unit) && !request->refuses_network &&
        !policy_names_unit(policy, "network", id))
        return error_set(err, ERR_NETWORK_NOT_ALLOWED,
                         "the unit asks for network_access, which the policy of %s does not grant "
                         "it; see --allow-network, or `network` in the policy",
                         policy->topic);
    return 0;
}

/* For the kinds that have no manifest to ask in. */
static int admit_kind_network(const struct policy *policy, const struct request *request,
                              struct error *err)
{
    const char *kind = request_kind_names[request->kind];
    const struct json *container = json_get(policy->document, "container");
    if (request->kind == KIND_UNIT || !request->asks_for_network)
        return 0;
    if (container_turns_off(container, "network"))
        return error_set(err, ERR_NETWORK_NOT_ALLOWED,
                         "the request asks for network_access, but the container in the policy of "
                         "%s has `network: false`; remove one of the two",
                         policy->topic);
    /* These runs have the container's network without asking. */
    bool has_one_anyway = request->kind != KIND_INLINE && container_wants_network(container);
    if (!has_one_anyway && !policy_grants_kind_network(policy, request->kind))
        return error_set(
            err, ERR_NETWORK_NOT_ALLOWED,
            "the request asks for network_access, which the policy of %s does not "
            "grant to `%s` requests; see --allow-network %s, or `network` in the policy",
            policy->topic, kind, kind);
    return 0;
}

static int admit_language(const struct policy *policy, enum language language, struct error *err)
{
    if (language == LANGUAGE_PYTHON)
        return admit_program(policy, "python", "python3", err);
    return language == LANGUAGE_BASH ? admit_program(policy, "command", "bash", err) : 0;
}

static int admit_code(const struct policy *policy, const struct json *code, struct error *err)
{
    AUTO_JSON struct json *blocks = NULL;
    if (policy->runtimes.count + policy->commands.count > 0 && code_blocks(code, &blocks, err) < 0)
        return -1;
    JSON_FOR_EACH(block, blocks)
        if (admit_language(policy, code_language(block), err) < 0)
            return -1;
    return 0;
}

static int admit_tool(const struct policy *policy, enum tool tool, struct error *err)
{
    if (tool == TOOL_RUN_PYTHON)
        return admit_language(policy, LANGUAGE_PYTHON, err);
    return tool == TOOL_SHELL ? admit_program(policy, "command", SHELL_PROGRAM, err) : 0;
}

static int admit_what_runs(const struct policy *policy, const struct request *request,
                           const struct unit *unit, struct error *err)
{
    if (request->kind == KIND_CODE)
        return admit_code(policy, request->body, err);
    if (request->kind == KIND_TOOL)
        return admit_tool(policy, tool_of(request->body), err);
    if (!unit) {
        const char *program = json_string(json_at(request->body, "/argv/0"));
        return admit_program(policy, "command", program ? program : SHELL_PROGRAM, err);
    }
    if (admit_manifest(policy, unit->manifest, unit_pinned_digest(unit), err) < 0)
        return -1;
    if (container_admit(json_get(unit->extras, "container"), policy, err) < 0)
        return -1;
    return admit_network(policy, request, unit, err);
}

int admit_request(const struct policy *policy, const struct request *request,
                  const struct unit *unit, struct error *err)
{
    if (admit_what_runs(policy, request, unit, err) < 0 ||
        admit_kind_network(policy, request, err) < 0 ||
        access_admit(policy, request, unit, err) < 0)
        return -1;
    return file_access_admit(policy, request, unit, err);
}
