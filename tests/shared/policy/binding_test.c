#include "shared/policy/binding.h"

#include "shared/policy/policy.h"
#include "shared/record/request.h"
#include "tests/support/test.h"

/* `keys` is YAML. The policy is the second of `policies`. */
static int read_keys(const char *keys, struct policies *policies, struct error *err)
{
    DONE(settings_done) struct settings settings = { 0 };
    AUTO_FREE char *topics = string_format("t: {start: latest, %s}", keys);
    if (settings_add(&settings, SETTING_TOPICS, topics, "--topics", err) < 0 ||
        settings_complete(&settings, err) < 0)
        return -1;
    return policies_read(&settings, policies, err);
}

#define ENVELOPE "unit: u, envelope: true, "

static const struct {
    const char *keys, *complaint;
} mistakes[] = {
    { "unit: u, format: xml", "/format" },
    { "unit: u, key_format: json", "add `envelope: true`" },
    { "unit: u, key_format: json, envelope: false", "add `envelope: true`" },
    { "envelope: true", "add `unit: ID`" },
    { "unit: u, when: {/a: []}", "a list of one or more" },
    { "unit: u, when: {/a: [{}]}", "a list of one or more" },
    { "unit: u, idempotency_key_from: []", "a list of one or more" },
    { "unit: u, idempotency_key_from: [/a, 1]", "a list of one or more" },
    { "unit: u, idempotency_key_from: [/a, b]", "write /b" },
    { "unit: u, input_from: /a~b", "input_from: \"/a~b\" is not a JSON Pointer; write ~0" },
    { "unit: u, when: {/a~: 1}", "write ~0" },
    { "unit: u, labels_from: {a: b}", "labels_from: \"b\" is not a JSON Pointer" },
    { "unit: u, labels_from: {a: }", "/labels_from/a" },
    { "unit: u, labels_from: {a=b: /a}", "--label could not select \"a=b\"" },
    { ENVELOPE "when: {/op: c}", "when: the envelope has no \"op\"; write /value/op" },
    { ENVELOPE "input_from: /header/a", "write /value/header/a, or /headers/a" },
    { ENVELOPE "idempotency_key_from: [/key, /id]", "write /value/id" },
    { ENVELOPE "labels_from: {a: /values}", "labels_from: the envelope has no" },
    { ENVELOPE "for_each: /items", "write /value/items" },
    { ENVELOPE "when: {/headers/version: ['1', 2]}", "put the value in quotes" },
    { ENVELOPE "when: {/key: true}", "put the value in quotes" },
    { "routes: []", "routes is empty" },
    { "routes: [null]", "/routes/0" },
    { "routes: [{when: {/a: 1}}]", "/routes/0: it needs a `unit`" },
    { "routes: [{unit: a, when: }]", "/routes/0: when has no value" },
    { "routes: [{unit: a, imput_from: /a}]", "did you mean \"input_from\"" },
    { "routes: [{unit: a, format: text}]", "/routes/0" },
    { "routes: [{unit: a, delay_seconds: -1}]", "/routes/0: delay_seconds must be from 0" },
    { "routes: [{unit: a}, {unit: b, when: {/a: 1}}]",
      "/routes/1: no record can reach it, as /routes/0 comes first and has no `when`" },
    { "routes: [{unit: a, when: {}}, {unit: b}]", "has no `when`" },
    { "routes: [{unit: a, when: {/a: [1, 2]}}, {unit: b, when: {/a: 2.0, /b: 1}}]",
      "/routes/0 comes first and matches all that it would" },
    { "unit: u, routes: [{unit: a, when: {/a: 1}}]", "a last route: `- unit: u`" },
    { "units: [a], routes: [{unit: a, when: {/a: 1}}, {unit: b}]", "bound to b, so `units`" },
};

TEST_ROWS(a_binding_that_cannot_be_meant_is_refused_with_the_place, mistakes)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_FAILS(read_keys(row->keys, &policies, &err), ERR_USAGE, row->complaint);
}

static const char *const sound[] = {
    "unit: u, input_from: /a~0b~1c, when: {/headers/version: 2}",
    ENVELOPE "input_from: '', key_format: json, when: {/key: 1, /partition: [0, 1]}",
    ENVELOPE "when: {/headers/a: [null, '1']}",
    "routes: [{unit: a, when: {/a: 2, /b: 1}}, {unit: b, when: {/a: [1, 2]}}, {unit: c}]",
    "routes: [{unit: a, when: {/a: 1}}, {unit: b, when: {/a: [1, 2]}}]",
    "unit: u, routes: [{unit: a, when: {/a: 1}}, {}]",
};

TEST_ROWS(its_near_neighbours_are_taken, sound)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_keys(*row, &policies, &err));
}

#define BOTH_LABELS "unit: u, labels_from: {%s}, routes: [{labels_from: {%s: /b}}]"

TEST(the_limits_on_labels_count_those_of_the_policy_and_of_the_route)
{
    AUTO_BUFFER struct buffer full = { 0 };
    for (int i = 0; i < LABELS_MAX; i++)
        buffer_printf(&full, "l%d: /a, ", i);
    AUTO_FREE char *same = string_format(BOTH_LABELS, buffer_text(&full), "l0");
    AUTO_FREE char *more = string_format(BOTH_LABELS, buffer_text(&full), "other");
    AUTO_FREE char *wide = string_format("unit: u, labels_from: {l%0*d: /a}", LABEL_BYTES_MAX, 0);
    DONE(policies_done) struct policies first = { 0 };
    DONE(policies_done) struct policies second = { 0 };
    DONE(policies_done) struct policies third = { 0 };
    struct error err;
    ASSERT_OK(read_keys(same, &first, &err));
    ASSERT_FAILS(read_keys(more, &second, &err), ERR_USAGE, "33 labels and the limit is 32");
    ASSERT_FAILS(read_keys(wide, &third, &err), ERR_USAGE, "more than 256 bytes");
}

static const struct {
    const char *keys;
    bool has_own_keys;
} keyed[] = {
    { "idempotency_key_from: /a, routes: [{unit: a}]", true },
    { "routes: [{unit: a, idempotency_key_from: /a}]", true },
    { "routes: [{unit: a, when: {/a: 1}, idempotency_key_from: /a}, {unit: b}]", false },
};

TEST_ROWS(one_route_without_a_key_of_its_own_makes_the_topic_need_run_ids, keyed)
{
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_keys(row->keys, &policies, &err));
    ck_assert_int_eq(binding_has_own_keys(policies.items[1].binding), row->has_own_keys);
}

#define ROUTE(unit) "{unit: " unit ", when: {/to: " unit "}}, "

static const struct {
    const char *routes, *name, *found, *named;
} lookups[] = {
    { ROUTE("a@2") "{unit: a@2}", NULL, "a@2", "the unit a@2" },
    { ROUTE("a@2") ROUTE("b"), NULL, NULL, "the units a@2 and b" },
    { ROUTE("a@2") ROUTE("b"), "a", "a@2", "the units a@2 and b" },
    { ROUTE("a@2") ROUTE("b"), "a@3", NULL, "the units a@2 and b" },
    { ROUTE("a@2") ROUTE("a@3"), "a", NULL, "the units a@2 and a@3" },
    { ROUTE("a@2") ROUTE("a@3") ROUTE("a"), "a", "a", "the units a@2, a@3 and 1 more" },
};

TEST_ROWS(a_name_finds_a_unit_only_if_it_fits_one, lookups)
{
    AUTO_FREE char *keys = string_format("routes: [%s]", row->routes);
    DONE(policies_done) struct policies policies = { 0 };
    struct error err;
    ASSERT_OK(read_keys(keys, &policies, &err));
    const struct binding *binding = policies.items[1].binding;
    ck_assert_pstr_eq(binding_find_unit(binding, row->name), row->found);
    const struct unit_names names = binding_name_units(binding);
    ck_assert_str_eq(names.text, row->named);
}
