/* The official JSON-Schema-Test-Suite. JSON_SCHEMA_SUITE names its tests/draft2020-12 folder. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/format/schema.h"
#include "tests/support/test.h"

#define SUITE getenv("JSON_SCHEMA_SUITE")

struct tally {
    int passed;
    int dynamic;
    int remote;
    int vocabulary;
};

/* Finds the counter for a refusal, once the schema itself bears out the reason given. */
static int *excuse(struct tally *tally, const struct json *document, const char *message)
{
    AUTO_FREE char *pointer = memory_copy(message, strcspn(message, ":"));
    const struct json *culprit = json_at(document, pointer);
    const char *keyword = json_key(culprit), *target = json_string(culprit);
    ck_assert_msg(target, "refused for no good reason: %s", message);

    if (text_equal(keyword, "$dynamicRef"))
        return &tally->dynamic;
    if (text_equal(keyword, "$schema") && text_after(target, "http://localhost:1234/"))
        return &tally->vocabulary;

    /* The suite serves its other documents from localhost:1234, or they are the meta-schema. */
    AUTO_FREE char *text = json_print(document, JSON_COMPACT);
    ck_assert_msg(
        text_equal(keyword, "$ref") && *target != '#' &&
            (strstr(text, "//localhost:1234/") || text_after(target, "https://json-schema.org/")),
        "refused for no good reason: %s", message);
    assert_contains(message, "another document");
    return &tally->remote;
}

static void run_group(struct tally *tally, const char *file, const struct json *group)
{
    const struct json *document = json_get(group, "schema"), *cases = json_get(group, "tests");
    AUTO(schema_free) struct schema *schema = NULL;
    struct error err;

    if (schema_compile(document, &schema, &err) < 0) {
        int *counter = excuse(tally, document, err.message);
        ck_assert_msg(counter != &tally->remote || text_equal(file, "refRemote.json") ||
                          text_equal(file, "dynamicRef.json") ||
                          text_after(json_get_string(document, "$ref"), "https://json-schema.org/"),
                      "%s needs no other document: %s", file, err.message);
        *counter += (int)json_count(cases);
        return;
    }
    JSON_FOR_EACH(test, cases) {
        bool valid = schema_check(schema, json_get(test, "data"), &err) == 0;
        ck_assert_msg(valid == json_is_true(json_get(test, "valid")), "%s: %s: %s: %s", file,
                      json_get_string(group, "description"), json_get_string(test, "description"),
                      valid ? "accepted" : err.message);
        ck_assert_msg(valid || !strstr(err.message, "its limit"), "%s", err.message);
        tally->passed++;
    }
}

TEST_LOOP(every_official_case_passes_or_is_refused_for_a_stated_reason, SUITE ? 1 : 0,
          "JSON_SCHEMA_SUITE does not name the draft2020-12 folder of JSON-Schema-Test-Suite")
{
    AUTO_CLOSE int folder = folder_open(AT_FDCWD, SUITE);
    AUTO_STRINGS struct strings files = { 0 };
    ck_assert_msg(folder >= 0 && folder_list(folder, &files) == 0, "cannot list JSON_SCHEMA_SUITE");

    struct tally tally = { 0 };
    for (size_t i = 0; i < files.count; i++) {
        if (!text_equal(strrchr(files.items[i], '.'), ".json"))
            continue;
        AUTO_BUFFER struct buffer text = { 0 };
        AUTO_JSON struct json *groups = NULL;
        struct error err;
        ASSERT_OK(file_read(folder, files.items[i], MIB, &text, &err));
        ASSERT_OK(json_parse(buffer_slice(&text), &groups, &err));
        JSON_FOR_EACH(group, groups)
            run_group(&tally, files.items[i], group);
    }

    printf("JSON-Schema-Test-Suite: %d pass; refused at load: %d for $dynamicRef, %d for another "
           "document, %d for a custom vocabulary\n",
           tally.passed, tally.dynamic, tally.remote, tally.vocabulary);
    fflush(stdout);
    ck_assert_int_eq(tally.passed, 1213);
    ck_assert_int_eq(tally.dynamic, 33);
    ck_assert_int_eq(tally.remote, 48);
    ck_assert_int_eq(tally.vocabulary, 5);
}
