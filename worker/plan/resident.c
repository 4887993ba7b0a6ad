#include "worker/plan/resident.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/large.h"
#include "shared/record/tick.h"
#include "worker/plan/batch.h"
#include "worker/plan/native.h"

#define CALL_START "{\"id\": \""
#define CALL_USUAL_BYTES 512
#define COMPLAINT_SHOWN_BYTES 400
#define HIGHEST_EXIT_CODE 255

/* The call. */

static void add_member(struct buffer *line, const char *key, const char *text)
{
    AUTO_JSON struct json *value = json_new_string(text);
    buffer_add_text(line, key);
    json_write(line, value, JSON_COMPACT);
}

static void write_call(const struct plan_spec *spec, struct buffer *line)
{
    const struct context *context = &spec->request->context;
    buffer_reserve(line, CALL_USUAL_BYTES);
    buffer_add_text(line, CALL_START "00000000000000000000000000000000\"");
    add_member(line, ", \"run_id\": ", spec->run_id);
    add_member(line, ", \"operation_key\": ", spec->operation_key);
    add_member(line, ", \"traceparent\": ", *context->traceparent ? context->traceparent : NULL);
    add_member(line, ", \"tracestate\": ", context->tracestate);
    if (spec->tick)
        add_member(line, ", \"tick\": ", tick_format(spec->tick).text);
    buffer_add_text(line, ", \"input\": ");
    json_write(line, spec->request->input, JSON_SPACED);
}

void resident_compile(const struct plan_spec *spec, struct plan *plan)
{
    struct resident_plan *resident = &plan->resident;
    struct step *step = &plan->steps[plan->main_step];
    strings_set_variable(&step->spec.environment, RESIDENT_VARIABLE, "1");
    step->output_limit = STREAM_BYTES_MAX;
    resident->load_ms = spec->unit->residence.load_ms;
    resident->answer_limit = plan->has_large_output ? LARGE_VALUE_BYTES_MAX : COLLECTED_BYTES_MAX;
    write_call(spec, &resident->call);
    resident->unaddressed_size = resident->call.size;
}

void resident_set_input(struct plan *plan, struct slice input)
{
    struct buffer *call = &plan->resident.call;
    buffer_truncate(call, strlen(CALL_START) + sizeof plan->resident.id.text - 1);
    buffer_add_text(call, "\", \"input\": ");
    buffer_add_slice(call, input);
    plan->resident.unaddressed_size = call->size;
}

void resident_address(struct plan *plan, struct token id, int64_t attempt)
{
    struct resident_plan *resident = &plan->resident;
    resident->id = id;
    memcpy(resident->call.data + strlen(CALL_START), id.text, sizeof id.text - 1);
    buffer_truncate(&resident->call, resident->unaddressed_size);
    if (attempt > 0)
        buffer_printf(&resident->call, ", \"attempt\": %" PRId64, attempt);
    buffer_add_text(&resident->call, "}\n");
}

/* The key. */

static void add_text(struct buffer *facts, const char *text)
{
    buffer_add_text(facts, text ? text : "");
    buffer_add_char(facts, '\0');
}

static void add_list(struct buffer *facts, const struct strings *list)
{
    buffer_add(facts, &list->count, sizeof list->count);
    for (size_t i = 0; i < list->count; i++)
        add_text(facts, list->items[i]);
}

static void add_sandbox(struct buffer *facts, const struct plan *plan)
{
    const struct sandbox_spec *sandbox = &plan->sandbox;
    const int64_t switches[] = { sandbox->has_network, sandbox->demands };
    buffer_add(facts, switches, sizeof switches);
    buffer_add(facts, plan->limits.amount, sizeof plan->limits.amount);
    add_text(facts, sandbox->tenant);
    add_text(facts, sandbox->tree);
    add_text(facts, sandbox->container);
    add_list(facts, &sandbox->mount_sources);
    add_list(facts, &sandbox->mount_targets);
    add_list(facts, &sandbox->mount_modes);
}

/* Files and a workspace belong to one request, and a watcher must see no other run. */
static bool needs_own_sandbox(const struct request *request)
{
    return request->kind != KIND_UNIT || request->has_files || request->workspace ||
           request->live.is_wanted || json_is_true(json_get(request->document, "layout"));
}

/* The unit's digest stands for its command, its folder, its read-only paths and what is staged. The
 * variables hold the values of secrets, so they count only for the key. */
void resident_identify(const struct plan_spec *spec, struct plan *plan)
{
    if (!plan_is_resident(plan) || needs_own_sandbox(spec->request))
        return;
    AUTO_BUFFER struct buffer facts = { 0 };
    buffer_reserve(&facts, KIB);
    add_text(&facts, spec->policy->topic);
    add_text(&facts, spec->policy->digest.text);
    add_text(&facts, spec->unit->manifest->digest.text);
    add_sandbox(&facts, plan);
    if (json_first(json_get(spec->request->document, "secrets")))
        json_write(&facts, json_get(spec->request->document, "secrets"), JSON_CANONICAL);
    plan->resident.family = digest_of(buffer_slice(&facts));

    buffer_truncate(&facts, 0);
    add_text(&facts, plan->resident.family.text);
    add_list(&facts, &plan->steps[plan->main_step].spec.environment);
    plan->resident.key = digest_of(buffer_slice(&facts));
}

/* The holder. */

struct plan resident_plan_holder(const struct plan *plan)
{
    struct plan holder = {
        .sandbox = plan_copy_sandbox(plan),
        .limits = plan->limits,
        .main_step = plan->main_step,
        .is_for_container = plan->is_for_container,
        .resident = { .load_ms = plan->resident.load_ms, .key = plan->resident.key },
        .kind = plan->kind,
    };
    plan_make_room(&holder, plan->step_count);
    for (size_t i = 0; i < plan->step_count; i++)
        holder.steps[holder.step_count++] = step_copy(&plan->steps[i]);
    return holder;
}

/* The answer. */

static int parse(const struct plan *plan, const struct capture *answer,
                 const struct secrets *secrets, struct json **ret_value, struct error *err)
{
    if (answer->truncated)
        return error_set(err, ERR_OUTPUT_TOO_LARGE,
                         "the answer is longer than the limit of %zu bytes; make the unit return "
                         "less",
                         plan->resident.answer_limit);
    if (answer->bytes.size == 0)
        return error_set(err, ERR_OUTPUT_UNREADABLE,
                         "the resident exited without an answer; answer each call with one line "
                         "that has its \"id\", and \"output\" or \"error\"");
    if (json_parse_to_depth(buffer_slice(&answer->bytes), batch_answer_depth(plan) + 1, ret_value,
                            err) == 0)
        return 0;
    if (secrets->count > 0) /* The message may quote a part of one. */
        return error_set(err, ERR_OUTPUT_UNREADABLE, "the answer is not valid JSON");
    return error_wrap(err, ERR_OUTPUT_UNREADABLE, "the answer is not valid JSON");
}

/* Many languages write a field that is not set as null or "". */
static bool reports_error(const struct json *answer)
{
    const struct json *error = json_get(answer, "error");
    return json_is_set(error) &&
           !(text_equal(json_string(error), "") && json_is_set(json_get(answer, "output")));
}

static int report_error(const struct json *error, const struct secrets *secrets, struct error *err)
{
    AUTO_JSON struct json *clean = secrets_redact_json(secrets, error);
    AUTO_BUFFER struct buffer text = { 0 };
    if (json_string(clean))
        json_add_bytes_to(&text, json_string(clean));
    else
        json_write(&text, clean, JSON_COMPACT);
    struct slice shown = utf8_prefix(slice_of(buffer_text(&text)), COMPLAINT_SHOWN_BYTES);
    return error_set(err, ERR_NONZERO_EXIT, "the unit reports an error%s%.*s",
                     shown.size > 0 ? ": " : "", (int)shown.size, shown.data);
}

static int check_native(const struct json *output, const struct secrets *secrets, struct error *err)
{
    AUTO_BUFFER struct buffer report = { 0 };
    buffer_add_text(&report, json_string(output) ? json_string(output) : "");
    return native_check_output(&(struct capture){ .bytes = report }, secrets, err);
}

int resident_read_answer(const struct plan *plan, const struct capture *answer, bool is_native,
                         const struct secrets *secrets, struct json **ret_output,
                         int64_t *ret_exit_code, struct error *err)
{
    AUTO_JSON struct json *value = NULL;
    if (parse(plan, answer, secrets, &value, err) < 0)
        return -1;
    if (reports_error(value)) {
        if (is_native && check_native(json_get(value, "error"), secrets, err) < 0)
            return -1;
        int64_t code = json_integer(json_get(value, "exit_code"), 1);
        *ret_exit_code = code >= 1 && code <= HIGHEST_EXIT_CODE ? code : 1;
        return report_error(json_get(value, "error"), secrets, err);
    }
    if (!json_get(value, "output"))
        return error_set(err, ERR_OUTPUT_INVALID,
                         "the answer has neither \"output\" nor \"error\"");
    *ret_output = secrets->count > 0 ? secrets_redact_json(secrets, json_get(value, "output"))
                                     : json_remove(value, "output");
    return 0;
}
