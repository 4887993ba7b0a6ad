#include "shared/unit/catalog.h"

#include "tests/support/test.h"

static bool add(struct catalog *catalog, const char *id, int64_t version)
{
    AUTO_JSON struct json *document = manifest_for_source(id, "pass", NULL);
    AUTO_PROBLEMS struct problems problems = { 0 };
    json_put_integer(document, "version", version);
    struct unit *unit = NEW(struct unit);
    unit->manifest = manifest_read(document, "", &problems);
    ck_assert_ptr_nonnull(unit->manifest);
    return catalog_add(catalog, unit);
}

static const struct {
    const char *id;
    int64_t asked, found;
    const char *refusal;
} lookups[] = {
    { "charge", 0, .found = 10 },
    { "charge", 1, .found = 1 },
    { "charge", 2, .found = 2 },
    { "charge", 3, .refusal = "has no version 3; its highest is 10" },
    { "chrage", 0, .refusal = "did you mean \"charge\"?" },
    { "unheard-of", 0, .refusal = "--units folder" },
    { "refund", 0, .refusal = "did not load: bad YAML" },
    { "refund", 1, .found = 1 },
};

TEST_ROWS(a_lookup_gives_the_named_or_highest_version_and_never_an_older_one, lookups)
{
    DONE(catalog_done) struct catalog catalog = { 0 };
    ck_assert(add(&catalog, "charge", 2) && add(&catalog, "charge", 10));
    ck_assert(add(&catalog, "charge", 1) && add(&catalog, "refund", 1));
    catalog_add_broken(&catalog, "refund", 2, "bad YAML");

    const struct unit *unit = NULL;
    struct error err;
    int status = catalog_find(&catalog, row->id, row->asked, &unit, &err);
    if (row->refusal) {
        ASSERT_FAILS(status, ERR_UNIT_NOT_FOUND, row->refusal);
        return;
    }
    ASSERT_OK(status);
    ck_assert_str_eq(unit->manifest->unit_id, row->id);
    ck_assert_int_eq(unit->manifest->version, row->found);
}

TEST(a_version_is_taken_once_even_by_a_broken_unit)
{
    DONE(catalog_done) struct catalog catalog = { 0 };
    catalog_add_broken(&catalog, "charge", 2, "bad YAML");
    ck_assert(add(&catalog, "charge", 1));
    ck_assert(!add(&catalog, "charge", 1));
    ck_assert(!add(&catalog, "charge", 2));
}

TEST(a_revoked_version_is_passed_over_and_can_never_be_added)
{
    DONE(catalog_done) struct catalog catalog = { 0 };
    ck_assert(add(&catalog, "charge", 1) && add(&catalog, "charge", 2));
    catalog_revoke(&catalog, "charge", 2);
    catalog_revoke(&catalog, "charge", 3);
    ck_assert(catalog_has(&catalog, "charge", 3) && !catalog_has(&catalog, "charge", 4));
    ck_assert(!add(&catalog, "charge", 2) && !add(&catalog, "charge", 3));

    const struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(catalog_find(&catalog, "charge", 0, &unit, &err));
    ck_assert_int_eq(unit->manifest->version, 1);
    ASSERT_FAILS(catalog_find(&catalog, "charge", 2, &unit, &err), ERR_UNIT_REVOKED, "version 2");

    catalog_revoke(&catalog, "charge", 1);
    ASSERT_FAILS(catalog_find(&catalog, "charge", 0, &unit, &err), ERR_UNIT_REVOKED, "every");
}

TEST(revoking_a_broken_version_uncovers_the_one_before)
{
    DONE(catalog_done) struct catalog catalog = { 0 };
    ck_assert(add(&catalog, "charge", 1));
    catalog_add_broken(&catalog, "charge", 2, "bad YAML");
    catalog_revoke(&catalog, "charge", 2);

    const struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(catalog_find(&catalog, "charge", 0, &unit, &err));
    ck_assert_int_eq(unit->manifest->version, 1);
}
