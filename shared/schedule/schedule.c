#include "shared/schedule/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/format/yaml.h"
#include "shared/policy/admission.h"
#include "shared/record/tick.h"

#define ZONE_FOLDER "/usr/share/zoneinfo"
#define ZONE_FILE_BYTES (64 * KIB) /* The largest of tzdata has 4 KiB. */
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const char *const overlaps[] = { "skip", "queue", "allow", NULL };
static const char *const misses[] = { "latest", "all", "skip", NULL };

static const struct shape members[] = {
    { "cron", SHAPE_STRING, SHAPE_REQUIRED | SHAPE_NAME, .size_max = KIB },
    { "zone", SHAPE_STRING, SHAPE_NAME, .fallback = "\"UTC\"" },
    { "topic", SHAPE_STRING, .rules = SHAPE_NAME },
    { "request", .type = SHAPE_MAP },
    { "overlap", SHAPE_STRING, .fallback = "\"skip\"", .choices = overlaps },
    { "missed", SHAPE_STRING, .fallback = "\"latest\"", .choices = misses },
    { 0 },
};

static bool consists_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

/* Each of these functions begins its message with the pointer to the fault, within the schedule. */

static int read_zone(struct schedule *schedule, struct error *err)
{
    const char *name = schedule->zone_name;
    if (text_equal(name, "UTC"))
        return 0;
    AUTO_FREE char *path = path_join(ZONE_FOLDER, name);
    AUTO_BUFFER struct buffer bytes = { 0 };
    /* `localtime` is the host's own zone, on which workers may differ. */
    if (!consists_of(name, LETTERS_AND_DIGITS "/_+-") || text_equal(name, "localtime") ||
        file_read(AT_FDCWD, path, ZONE_FILE_BYTES, &bytes, err) < 0)
        return error_set(err, ERR_USAGE,
                         "/zone: " ZONE_FOLDER " has no zone \"%.80s\"; write a name such as "
                         "Europe/Berlin, and see that the package tzdata is installed",
                         name);
    if (zone_parse(buffer_slice(&bytes), &schedule->timetable.zone, err) < 0)
        return error_wrap(err, ERR_USAGE, "/zone: %.200s cannot serve as a zone", path);
    return 0;
}

static int adopt_request(const struct schedule *schedule, struct request *request,
                         struct error *err)
{
    return request_adopt(tick_request((struct tick){ schedule->name, 0 }, schedule->request),
                         request, err);
}

static int bind_request(struct json *request, const struct policy *policy, struct error *err)
{
    static const char *const allowed[] = { "unit", "input", "labels", NULL };
    const struct unit_names units = binding_name_units(policy->binding);
    JSON_FOR_EACH(member, request)
        if (text_choice(json_key(member), allowed) < 0)
            return error_set(err, ERR_USAGE,
                             "/request/%.40s: %.100s is bound to %s, so give only `unit`, `input` "
                             "and `labels`",
                             json_key(member), policy->topic, units.text);
    const struct json *named = json_get(request, "unit");
    const char *unit = binding_find_unit(policy->binding, json_string(named));
    if (!unit || (named && !json_string(named)))
        return error_set(err, ERR_USAGE,
                         "/request/unit: %.100s is bound to %s; name one as its policy does",
                         policy->topic, units.text);
    json_put_string(request, "unit", unit);
    return 0;
}

static int read_request(struct schedule *schedule, const struct policy *policy, struct error *err)
{
    static const struct {
        const char *pointer, *cause;
    } refused[] = {
        { "/run_id", "each tick has its own" },
        { "/idempotency_key", "each tick has its own" },
        { "/labels/schedule", "each tick has its own" },
        { "/labels/tick", "each tick has its own" },
        { "/deadline", "one time cannot fit every tick" },
        { "/not_before", "one time cannot fit every tick" },
    };
    struct json *given = json_get(schedule->document, "request");
    if (!json_is_set(given))
        given = json_put(schedule->document, "request", json_new_object());
    schedule->request = given;
    for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
        if (json_at(given, refused[i].pointer))
            return error_set(err, ERR_USAGE, "/request%s: %s; leave it out", refused[i].pointer,
                             refused[i].cause);
    if (policy->binding && bind_request(given, policy, err) < 0)
        return -1;

    AUTO_FREE char *text = json_print(given, JSON_COMPACT);
    if (strlen(text) > SCHEDULE_REQUEST_BYTES_MAX)
        return error_set(err, ERR_USAGE,
                         "/request: it has %zu bytes and the limit is %zu; give less input",
                         strlen(text), SCHEDULE_REQUEST_BYTES_MAX);
    DONE(request_done) struct request request = { 0 };
    return adopt_request(schedule, &request, err) < 0 ? error_wrap(err, ERR_USAGE, "/request") : 0;
}

static int read_members(struct schedule *schedule, const struct policies *policies,
                        struct error *err)
{
    struct json *document = schedule->document;
    if (!json_get_string(document, "topic"))
        json_put_string(document, "topic", policies->items[0].topic);
    schedule->line = json_get_string(document, "cron");
    schedule->zone_name = json_get_string(document, "zone");
    schedule->topic = json_get_string(document, "topic");
    schedule->overlap = (enum overlap)text_choice(json_get_string(document, "overlap"), overlaps);
    schedule->missed = (enum missed)text_choice(json_get_string(document, "missed"), misses);

    if (cron_parse(schedule->line, &schedule->timetable.cron, err) < 0)
        return error_wrap(err, ERR_USAGE, "/cron: \"%.80s\"", schedule->line);
    const struct policy *policy = policies_find(policies, schedule->topic);
    if (!policy)
        return error_set(
            err, ERR_USAGE,
            "/topic: the fleet does not serve \"%.249s\"; add it to `topics`, or leave "
            "`topic` out for %.249s",
            schedule->topic, policies->items[0].topic);
    return read_zone(schedule, err) < 0 ? -1 : read_request(schedule, policy, err);
}

static int read_schedule(const struct json *given, const struct policies *policies,
                         struct schedule *schedule, struct error *err)
{
    static const struct shape shape = { .type = SHAPE_OBJECT, .members = members };
    const char *name = json_key(given);
    if (!consists_of(name, LETTERS_AND_DIGITS "._-") || strlen(name) > SCHEDULE_NAME_BYTES_MAX)
        return error_set(err, ERR_USAGE,
                         "schedules: the name \"%.120s\" must have 1 to %d letters, digits, dots, "
                         "hyphens or underscores",
                         name, SCHEDULE_NAME_BYTES_MAX);

    AUTO_FREE char *place = string_format("schedules/%s", name);
    AUTO_PROBLEMS struct problems problems = { 0 };
    schedule->document = json_copy(given);
    if (!shape_apply(&shape, schedule->document, "", place, &problems))
        return problems_to_error(&problems, ERR_USAGE, err);
    schedule->name = json_string(json_add(schedule->document, "name", json_new_string(name)));
    struct error fault;
    if (read_members(schedule, policies, &fault) < 0)
        return error_set(err, ERR_USAGE, "%s%s", place, fault.message);
    return 0;
}

int schedules_read(const struct settings *settings, const struct policies *policies,
                   struct schedules *schedules, struct error *err)
{
    const char *text = settings_text(settings, SETTING_SCHEDULES);
    AUTO_JSON struct json *all = NULL;
    if (!text)
        return 0;
    if (json_parse(slice_of(text), &all, err) < 0 && yaml_parse(slice_of(text), &all, err) < 0)
        return error_wrap(err, ERR_USAGE, "--schedules");
    if (json_type(all) != JSON_OBJECT || json_count(all) > SCHEDULES_MAX)
        return error_set(err, ERR_USAGE,
                         "`schedules` must map up to %d names to schedules, such as {nightly: "
                         "{cron: \"0 2 * * *\", request: {unit: report}}}",
                         SCHEDULES_MAX);

    schedules->items = memory_zeroed(json_count(all) + 1, sizeof *schedules->items);
    JSON_FOR_EACH(given, all) {
        if (read_schedule(given, policies, &schedules->items[schedules->count++], err) < 0) {
            schedules_done(schedules);
            return -1;
        }
    }
    return 0;
}

static int check_request(const struct schedule *schedule, const struct policy *policy,
                         const struct catalog *catalog, struct error *err)
{
    DONE(request_done) struct request request = { 0 };
    const struct unit *unit = NULL;
    if (adopt_request(schedule, &request, err) < 0 || admit_kind(policy, &request, err) < 0)
        return -1;
    /* The rest needs the unit. The unit of an inline request is made only when that runs. */
    if (request.kind == KIND_INLINE || (request.kind == KIND_UNIT && !catalog))
        return 0;
    if (request.kind == KIND_UNIT &&
        (catalog_find(catalog, request.unit_id, request.unit_version, &unit, err) < 0 ||
         (!*request.input_blob.text &&
          contracts_check(&unit->contracts, SIDE_INPUT, request.input, err) < 0)))
        return -1;
    return admit_request(policy, &request, unit, err);
}

int schedules_check_requests(const struct schedules *schedules, const struct policies *policies,
                             const struct catalog *catalog, struct error *err)
{
    for (size_t i = 0; i < schedules->count; i++) {
        const struct schedule *schedule = &schedules->items[i];
        if (check_request(schedule, policies_find(policies, schedule->topic), catalog, err) < 0)
            return error_wrap(err, ERR_USAGE, "schedules/%s/request: every tick would be rejected",
                              schedule->name);
    }
    return 0;
}

void schedules_done(struct schedules *schedules)
{
    for (size_t i = 0; i < schedules->count; i++) {
        json_free(schedules->items[i].document);
        zone_free(schedules->items[i].timetable.zone);
    }
    free(schedules->items);
    *schedules = (struct schedules){ 0 };
}
