#include "shared/unit/publication.h"

#include "shared/crypto/signed.h"
#include "shared/unit/folder.h"
#include "tests/support/test.h"

/* A publish of an example that has contracts and files, by a trusted key. */
struct scene {
    struct key *key;
    struct keyring trusted;
    struct unit_folder folder;
    struct buffer record;
    struct publication read;
};

static void scene_done(struct scene *scene)
{
    publication_done(&scene->read);
    buffer_done(&scene->record);
    unit_folder_done(&scene->folder);
    keyring_done(&scene->trusted);
    key_free(scene->key);
}

static struct scene scene_new(void)
{
    struct scene scene = { .key = key_generate() };
    keyring_add(&scene.trusted, scene.key);
    AUTO_PROBLEMS struct problems problems = { 0 };
    unit_folder_read("ops/examples/native", &scene.folder, &problems);
    ck_assert_uint_eq(problems.count, 0);
    scene.record = publication_write(&(struct publisher){ scene.key, "ours" }, scene.folder.unit,
                                     scene.folder.document);
    return scene;
}

static int read_record(struct scene *scene, const char *fleet, const struct keyring *trusted,
                       struct error *err)
{
    return publication_read(buffer_slice(&scene->record), fleet, trusted, &scene->read, err);
}

TEST(a_published_unit_comes_back_whole)
{
    DONE(scene_done) struct scene scene = scene_new();
    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    ASSERT_OK(read_record(&scene, "ours", &scene.trusted, &err));
    ASSERT_OK(publication_load(&scene.read, &unit, &err));
    ck_assert(unit->is_published && !scene.read.is_revocation);
    ck_assert_str_eq(scene.read.signer, key_id(scene.key));
    ck_assert_str_eq(unit->manifest->digest.text, scene.folder.unit->manifest->digest.text);
    ck_assert_str_eq(unit->files.text, scene.folder.unit->files.text);
    AUTO_JSON struct json *input = test_json("{}");
    ASSERT_FAILS(contracts_check(&unit->contracts, SIDE_INPUT, input, &err), ERR_INPUT_INVALID,
                 "text");
}

TEST(a_revocation_names_its_version)
{
    DONE(scene_done) struct scene scene = scene_new();
    buffer_done(&scene.record);
    scene.record = revocation_write(&(struct publisher){ scene.key, "ours" }, "charge", 3, NULL);
    struct error err;
    ASSERT_OK(read_record(&scene, "ours", &scene.trusted, &err));
    ck_assert(scene.read.is_revocation);
    ck_assert_str_eq(scene.read.unit_id, "charge");
    ck_assert_int_eq(scene.read.version, 3);
}

TEST(a_record_counts_only_in_its_fleet_and_by_a_trusted_key)
{
    DONE(scene_done) struct scene scene = scene_new();
    struct error err;
    ASSERT_FAILS(read_record(&scene, "theirs", &scene.trusted, &err), ERR_MALFORMED, "fleet");
    ASSERT_FAILS(read_record(&scene, "ours", &(struct keyring){ 0 }, &err), ERR_MALFORMED,
                 "--trust");
    ASSERT_OK(read_record(&scene, "ours", NULL, &err));
}

TEST(no_byte_of_a_record_can_change)
{
    DONE(scene_done) struct scene scene = scene_new();
    struct error err;
    for (size_t i = 0; i < scene.record.size; i++) {
        scene.record.data[i] ^= 1;
        ck_assert_msg(read_record(&scene, "ours", &scene.trusted, &err) < 0, "byte %zu", i);
        scene.record.data[i] ^= 1;
    }
}

static const struct {
    const char *key, *value, *refusal;
} resigned[] = {
    { "schema", "`runfleet.build/1`", "neither a publish nor a revocation" },
    { "action", "`retire`", "neither a publish nor a revocation" },
    { "version", "0", "neither a publish nor a revocation" },
    { "version", "2", "contradicts itself" },
    { "unit_id", "`other`", "contradicts itself" },
    { "files_digest", "null", "contradicts itself" },
    { "contracts", "{}", "contradicts itself" },
    { "contracts", "{`input`: {`type`: 1}}", "the input contract" },
    { "manifest", "{}", "/unit_id" },
};

TEST_ROWS(a_valid_signature_does_not_make_nonsense_a_unit, resigned)
{
    DONE(scene_done) struct scene scene = scene_new();
    AUTO_JSON struct json *record = test_json(buffer_text(&scene.record));
    json_free(json_remove(record, "signature"));
    json_put(record, row->key, test_json(row->value));
    buffer_done(&scene.record);
    scene.record = signed_write(record, scene.key);

    AUTO(unit_free) struct unit *unit = NULL;
    struct error err;
    int status = read_record(&scene, "ours", &scene.trusted, &err);
    if (status == 0)
        status = publication_load(&scene.read, &unit, &err);
    ASSERT_FAILS(status, ERR_MALFORMED, row->refusal);
}
