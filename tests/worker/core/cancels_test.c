#include "worker/core/cancels.h"

#include "shared/record/control.h"
#include "tests/support/test.h"

static bool add(struct cancels *cancels, const char *action, const char *tenant, const char *run_id)
{
    AUTO_JSON struct json *record = control_new(action, run_id, "somebody");
    json_put_string(record, "tenant", tenant);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    return cancels_add(cancels, slice_of(text));
}

static bool has(const struct cancels *cancels, const char *tenant, const char *run_id)
{
    AUTO_JSON struct json *found = cancels_find(cancels, tenant, "requests", run_id);
    return found != NULL;
}

TEST(a_cancellation_holds_for_its_tenant_or_else_for_all)
{
    DONE(cancels_done) struct cancels cancels = { 0 };
    ck_assert(add(&cancels, CONTROL_CANCEL, NULL, "a") &&
              add(&cancels, CONTROL_CANCEL, "shop", "b"));
    ck_assert(!add(&cancels, CONTROL_REDRIVE, NULL, "c") && !cancels_add(&cancels, slice_of(NULL)));
    ck_assert(has(&cancels, "shop", "a") && has(&cancels, "shop", "b"));
    ck_assert(!has(&cancels, "lab", "b") && !has(&cancels, "shop", "c"));
}

TEST(a_cancellation_by_filters_holds_for_its_topic_and_the_newest_is_found)
{
    DONE(cancels_done) struct cancels cancels = { 0 };
    add(&cancels, CONTROL_CANCEL, "shop", "a");
    AUTO_JSON struct json *record = control_new(CONTROL_CANCEL, "a", "somebody");
    json_put_string(record, "topic", "orders");
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    cancels_add(&cancels, slice_of(text));
    ck_assert(!has(&cancels, "lab", "a"));
    AUTO_JSON struct json *found = cancels_find(&cancels, "shop", "orders", "a");
    ck_assert_pstr_eq(json_get_string(found, "topic"), "orders");
}

TEST(past_the_limit_the_oldest_are_forgotten)
{
    DONE(cancels_done) struct cancels cancels = { 0 };
    size_t count = CANCELS_BYTES_MAX / (CONTROL_BYTES_MAX - KIB);
    for (size_t i = 0; i <= count; i++) {
        AUTO_FREE char *text = string_format("{\"schema\":\"" CONTROL_SCHEMA
                                             "\",\"action\":\"cancel\",\"run_id\":\"%zu\"}%*s",
                                             count - i, (int)(CONTROL_BYTES_MAX - KIB), "");
        cancels_add(&cancels, slice_of(text));
    }
    AUTO_FREE char *oldest = string_format("%zu", count);
    ck_assert(has(&cancels, "t", "0") && !has(&cancels, "t", oldest));
    ck_assert_uint_le(cancels.bytes, CANCELS_BYTES_MAX);
}
