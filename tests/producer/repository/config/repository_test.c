#include "producer/repository/config/repository.h"

#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/manifest.h"
#include "tests/support/test.h"

#define AUTO_CONFIG AUTO(repository_config_free)

/* What each vector marked as a quirk gives here: NULL where that is what it gives in Zeroth. */
static const struct {
    const char *name;
    const char *problems;
} quirks[] = {
    { "hex_and_octal_integers", "yaml_parse_error@" }, /* 010 may be 8 or 10. */
    { "sexagesimal_timeout", NULL },                   /* 1:30 can only be 90 seconds. */
};

static void add_to_list(struct buffer *list, const char *code, const char *pointer)
{
    buffer_printf(list, "%s%s@%s", list->size > 0 ? " " : "", code, pointer);
}

static void assert_problems(const struct problems *problems, const char *expected)
{
    AUTO_BUFFER struct buffer list = { 0 };
    for (size_t i = 0; i < problems->count; i++) {
        add_to_list(&list, problems->items[i].code, problems->items[i].pointer);
        ck_assert_str_eq(problems->items[i].file, ".zeroth.yaml");
    }
    ck_assert_str_eq(buffer_text(&list), expected);
}

/* `tree` maps paths to "file", "dir" or "link:TARGET". Beside the checkout lies outside/x.py. */
static char *make_checkout(const struct json *tree)
{
    AUTO_FREE char *folder = test_folder();
    test_write(folder, "outside/x.py", "");
    char *checkout = path_join(folder, "checkout");
    ck_assert_int_eq(mkdir(checkout, 0700), 0);
    JSON_FOR_EACH(item, tree) {
        AUTO_FREE char *path = path_join(checkout, json_key(item));
        const char *target = text_after(json_string(item), "link:");
        if (text_equal(json_string(item), "file"))
            test_write(checkout, json_key(item), "");
        else
            ck_assert_int_eq(target ? symlink(target, path) : mkdir(path, 0700), 0);
    }
    return checkout;
}

static struct buffer file_of(const struct json *vector)
{
    struct buffer file = vector_bytes(vector, "/yaml");
    struct slice encoded = slice_of(json_get_string(vector, "yaml_base64"));
    if (encoded.data) {
        int size = EVP_DecodeBlock((unsigned char *)buffer_reserve(&file, encoded.size),
                                   (const unsigned char *)encoded.data, (int)encoded.size);
        buffer_commit(&file, (size_t)size - (encoded.size - strcspn(encoded.data, "=")));
    }
    while (file.size < (size_t)json_integer(json_get(vector, "pad_to"), 0))
        buffer_add_char(&file, '#');
    return file;
}

static struct repository_policy policy_of(const struct json *given)
{
    struct repository_policy usual = repository_default_policy;
    return (struct repository_policy){
        json_double(json_get(given, "max_cpu_cores"), usual.max_cpu_cores),
        json_integer(json_get(given, "max_memory_mb"), usual.max_memory_mb),
        json_integer(json_get(given, "max_timeout_seconds"), usual.max_timeout_seconds),
        json_integer(json_get(given, "max_processes"), usual.max_processes),
        json_is_true(json_get(given, "allow_network")) || usual.allow_network,
    };
}

static void assert_rejected(const struct json *expect, const char *stage,
                            const struct problems *problems)
{
    AUTO_BUFFER struct buffer list = { 0 };
    JSON_FOR_EACH(issue, json_get(expect, "issues")) {
        AUTO_BUFFER struct buffer pointer = { 0 };
        JSON_FOR_EACH(token, json_get(issue, "path"))
            json_pointer_add(&pointer, json_string(token));
        add_to_list(&list, json_get_string(issue, "code"), buffer_text(&pointer));
    }
    assert_problems(problems, buffer_text(&list));
    ck_assert_pstr_eq(stage, json_get_string(expect, "stage"));
}

static void assert_translated(const struct json *vector, const struct repository_config *config,
                              const struct repository_policy *policy)
{
    const struct json *expect = json_get(vector, "expect");
    ck_assert_str_eq(json_get_string(expect, "result"), "accepted");
    struct repository_source source = {
        .installation_id = json_integer(json_at(vector, "/source/installation_id"), 0),
        .repository_id = json_integer(json_at(vector, "/source/repository_id"), 0),
        .commit_sha = json_string(json_at(vector, "/source/commit_sha")),
        .tree_digest = json_string(json_at(vector, "/source/tree_digest")),
    };

    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_JSON struct json *document = repository_manifest(config, policy, &source);
    AUTO(manifest_free) struct manifest *manifest = manifest_read(document, "", &problems);
    assert_problems(&problems, "");
    AUTO_FREE char *canonical = json_print(manifest->document, JSON_CANONICAL);
    ck_assert_str_eq(canonical, json_get_string(expect, "canonical"));
    ck_assert_str_eq(manifest->digest.text, json_get_string(expect, "digest"));
}

static const char *own_problems(const struct json *vector)
{
    if (!json_is_true(json_get(vector, "quirk")))
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(quirks); i++)
        if (text_equal(quirks[i].name, json_get_string(vector, "name")))
            return quirks[i].problems;
    return "a quirk that is not listed";
}

TEST_VECTORS(a_file_means_what_it_means_to_zeroth, "repo_manifest")
{
    AUTO_BUFFER struct buffer file = file_of(vector);
    AUTO_FREE char *checkout = make_checkout(json_get(vector, "tree"));
    struct repository_policy policy = policy_of(json_get(vector, "policy"));
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = NULL;

    const char *failed_stage = NULL;
    if (repository_config_read(buffer_slice(&file), &config, &problems) < 0)
        failed_stage = "parse";
    else if (repository_check_policy(config, &policy, &problems) < 0)
        failed_stage = "policy";
    else if (repository_check_checkout(config, checkout, &problems) < 0)
        failed_stage = "staged";

    if (own_problems(vector))
        assert_problems(&problems, own_problems(vector));
    else if (failed_stage)
        assert_rejected(json_get(vector, "expect"), failed_stage, &problems);
    else
        assert_translated(vector, config, &policy);
}

/* Reads a file whose script, "j", has a runtime and `fields`. Gives NULL if it is refused. */
static struct repository_config *read_script(const char *fields, struct problems *problems)
{
    AUTO_FREE char *text =
        string_format("schema_version: 1\nscripts: {j: {runtime: python3, %s}}", fields);
    struct repository_config *config = NULL;
    repository_config_read(slice_of(text), &config, problems);
    return config;
}

TEST(a_missing_file_is_not_an_empty_one)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    struct repository_config *config = NULL;
    ck_assert_int_eq(repository_config_read(slice_of(NULL), &config, &problems), -1);
    ck_assert_int_eq(repository_config_read(slice_of(""), &config, &problems), -1);
    assert_problems(&problems, "config_missing@ yaml_root_not_mapping@");
}

#define SHAPE "manifest_shape_invalid@/scripts/j"

static const struct {
    const char *fields;
    const char *problems;
} shapes[] = {
    { "entry: a, smoke: ~, resources: {cpu_cores: ~, memory_mb: 0x100}", "" },
    { "entry: a, smoke: {stdout_contains: ~, exit_code: 255}", "" },
    { "entry: ''", SHAPE "/entry" },
    { "entry: 'a\\b'", SHAPE "/entry" },
    { "entry: \"a\\0\"", SHAPE "/entry" },
    { "entry: a, environment: {A: \"\\0\"}", SHAPE "/environment/A" },
    { "entry: a, environment: {DAY: 2026-01-31, B: no}",
      SHAPE "/environment/DAY " SHAPE "/environment/B" },
    { "entry: a, environment: {ON: a}", SHAPE "/environment/***REDACTED***/[key]" },
    { "entry: a, environment: {a: 1}", SHAPE "/environment/a/[key] " SHAPE "/environment/a" },
    { "entry: a, resources: {cpu_cores: .inf}", SHAPE "/resources/cpu_cores" },
    { "entry: a, resources: {cpu_cores: 1.0e+999}", SHAPE "/resources/cpu_cores" },
    { "entry: a, resources: {memory_mb: '64', max_processes: yes}",
      SHAPE "/resources/memory_mb " SHAPE "/resources/max_processes" },
    { "entry: a, capabilities: [a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a]", "" },
    { "entry: a, capabilities: [a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a]", SHAPE "/capabilities" },
    { "entry: a, network: {access: restricted}",
      "network_mode_unsupported@/scripts/j/network/access" },
};

TEST_ROWS(types_are_strict, shapes)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(row->fields, &problems);
    assert_problems(&problems, row->problems);
    ck_assert(!config == (problems.count > 0));
}

static const struct {
    const char *before;
    const char *part;
    const char *after;
    size_t most;
} lengths[] = {
    { "entry: ", "é", "", 512 },
    { "entry: a", "/a", "", 31 },
    { "entry: a, environment: {A: ", "é", "}", 1024 },
    { "entry: a, environment: {", "A", ": a}", 64 },
    { "entry: a, smoke: {stdout_contains: ", "😀", "}", 256 },
};

TEST_ROWS(a_length_is_exact_and_counts_characters, lengths)
{
    for (size_t count = row->most; count <= row->most + 1; count++) {
        AUTO_BUFFER struct buffer fields = { 0 };
        buffer_add_text(&fields, row->before);
        for (size_t i = 0; i < count; i++)
            buffer_add_text(&fields, row->part);
        buffer_add_text(&fields, row->after);
        AUTO_PROBLEMS struct problems problems = { 0 };
        AUTO_CONFIG struct repository_config *config = read_script(fields.data, &problems);
        ck_assert_uint_eq(problems.count, count - row->most);
    }
}

TEST(a_problem_gives_a_remedy_without_quoting_the_file)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    ck_assert_ptr_null(read_script("input: {mode: Hunter2}, entyr: a, Hunter2: a", &problems));
    assert_problems(&problems,
                    SHAPE "/entry " SHAPE "/input/mode " SHAPE "/entyr " SHAPE "/***REDACTED***");
    assert_contains(problems.items[0].message, "missing; write a path");
    assert_contains(problems.items[1].message, "json_stdin or none");
    assert_contains(problems.items[2].message, "did you mean entry?");
    for (size_t i = 0; i < problems.count; i++)
        ck_assert_ptr_null(strstr(problems.items[i].message, "Hunter2"));
}

TEST(the_policy_sees_every_reserved_name_and_any_size_of_integer)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(
        "entry: a, network: {access: full}, resources: {memory_mb: 18446744073709551617},"
        "environment: {PATH: a, PATHS: a, ZEROTH_A: a, ZEROTH: a}",
        &problems);
    struct repository_policy policy = repository_default_policy;
    policy.allow_network = true;
    ck_assert_int_eq(repository_check_policy(config, &policy, &problems), -1);
    assert_problems(&problems, "resource_limit_above_ceiling@/scripts/j/resources/memory_mb "
                               "environment_key_reserved@/scripts/j/environment/PATH "
                               "environment_key_reserved@/scripts/j/environment/ZEROTH_A");
}

static const struct {
    const char *fields;
    const char *problems;
} placements[] = {
    { "entry: ./a.py/., working_directory: here", "" },
    { "entry: loop", "script_not_a_file@/scripts/j/entry" },
    { "entry: gone", "script_path_escapes_checkout@/scripts/j/entry" },
    { "entry: out/absent/x.py", "script_path_escapes_checkout@/scripts/j/entry" },
    { "entry: sly", "script_path_escapes_checkout@/scripts/j/entry" },
    { "entry: a.py, working_directory: twin",
      "workdir_escapes_checkout@/scripts/j/working_directory" },
    { "entry: d, working_directory: loop, smoke: {files_exist: [here, d, a.py/b]}",
      "script_not_a_file@/scripts/j/entry workdir_not_a_directory@/scripts/j/working_directory "
      "smoke_path_escapes_checkout@/scripts/j/smoke/files_exist/0 "
      "smoke_file_missing@/scripts/j/smoke/files_exist/2" },
};

TEST_ROWS(links_are_followed_whether_or_not_they_lead_anywhere, placements)
{
    AUTO_JSON struct json *tree = test_json(
        "{`a.py`:`file`, `d`:`dir`, `here`:`link:.`, `loop`:`link:loop`, `out`:`link:../outside`,"
        " `gone`:`link:../absent`, `sly`:`link:here/../outside/x.py`, `twin`:`link:../checkout2`}");
    AUTO_FREE char *checkout = make_checkout(tree);
    AUTO_FREE char *through_link = path_join(checkout, "here");
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(row->fields, &problems);
    int result = repository_check_checkout(config, through_link, &problems);
    assert_problems(&problems, row->problems);
    ck_assert_int_eq(result, *row->problems ? -1 : 0);
}

TEST(a_link_too_deep_to_read_is_not_trusted)
{
    AUTO_FREE char *checkout = make_checkout(NULL);
    AUTO_FREE char *outside = path_join(checkout, "../outside");
    AUTO_FREE char *name = string_format("%0255d", 0);
    AUTO_BUFFER struct buffer fields = { 0 };
    buffer_add_text(&fields, "entry: ");

    AUTO_CLOSE int folder = folder_open(AT_FDCWD, checkout);
    for (int depth = 0; depth < 16; depth++) {
        AUTO_CLOSE int parent = fd_take(&folder);
        folder = folder_open_beneath(parent, name, true);
        ck_assert_int_eq(symlinkat(name, parent, "l"), 0);
        buffer_add_text(&fields, "l/");
    }
    ck_assert_int_eq(symlinkat(outside, folder, "out"), 0);
    buffer_add_text(&fields, "out/x.py");

    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(fields.data, &problems);
    ck_assert_int_eq(repository_check_checkout(config, checkout, &problems), -1);
}

static const struct {
    const char *fields;
    const char *pointer;
    const char *expected;
} translations[] = {
    { "entry: ./a/./b.py, working_directory: ./a/.", "/run_config",
      "{`command`:[`python3`,`-I`,`b.py`],`working_directory`:`checkout/a`}" },
    { "entry: b.py, working_directory: a/b", "/run_config/command/2", "`../../b.py`" },
    { "entry: a/bc/d.py, working_directory: a/b", "/run_config/command/2", "`../bc/d.py`" },
    { "entry: a, network: {access: full}", "/resource_limits/network_access", "true" },
    { "entry: a, resources: {memory_mb: ~}", "/resource_limits/memory_mb", "2048" },
    { "entry: a, resources: {memory_mb: 0x100}", "/resource_limits/memory_mb", "256" },
};

TEST_ROWS(the_manifest_follows_the_script, translations)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(row->fields, &problems);
    struct repository_source source = { .commit_sha = "c", .tree_digest = "t" };
    AUTO_JSON struct json *manifest =
        repository_manifest(config, &repository_default_policy, &source);
    assert_json(json_at(manifest, row->pointer), row->expected);
}

#define WRONG_EXIT "smoke_exit_code_mismatch@/scripts/j/smoke/exit_code"
#define WRONG_OUTPUT "smoke_stdout_mismatch@/scripts/j/smoke/stdout_contains"

static const struct {
    const char *fields;
    int exit_code;
    struct slice output;
    const char *problems;
} smoke_runs[] = {
    { "entry: a", 0, { NULL, 0 }, "" },
    { "entry: a", 1, { NULL, 0 }, WRONG_EXIT },
    { "entry: a, smoke: {exit_code: 3, stdout_contains: ok}", 3, { "a\0ok\n", 5 }, "" },
    { "entry: a, smoke: {exit_code: 3, stdout_contains: ok}", 0, { "no", 2 }, WRONG_EXIT },
    { "entry: a, smoke: {stdout_contains: ok}", 0, { "look", 3 }, WRONG_OUTPUT },
    { "entry: a, smoke: {stdout_contains: ok}", 0, { NULL, 0 }, WRONG_OUTPUT },
    { "entry: a, smoke: {stdout_contains: \"a\\0b\"}", 0, { "a\0b", 3 }, "" },
};

TEST_ROWS(a_smoke_run_is_judged_by_its_exit_code_and_then_its_output, smoke_runs)
{
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_CONFIG struct repository_config *config = read_script(row->fields, &problems);
    int result = repository_check_smoke(config, row->exit_code, row->output, &problems);
    assert_problems(&problems, row->problems);
    ck_assert_int_eq(result, *row->problems ? -1 : 0);
}
