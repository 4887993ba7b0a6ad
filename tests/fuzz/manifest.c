/* A manifest is refused with a problem, or its normal form is a manifest with the same digest. The
 * text is also tried as a repository's .zeroth.yaml, whose translation must have a manifest's
 * shape. */
#include "producer/repository/config/repository.h"
#include "shared/base/text.h"
#include "shared/format/yaml.h"
#include "shared/unit/unit.h"
#include "tests/fuzz/fuzz.h"

static void read_manifest(struct slice input)
{
    AUTO_JSON struct json *document = NULL;
    if (yaml_parse(input, &document, &(struct error){ 0 }) < 0)
        return;
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(unit_free) struct unit *unit = unit_new(document, "unit.yaml", &problems);
    REQUIRE((unit != NULL) == (problems_total(&problems) == 0));
    if (!unit)
        return;

    AUTO_JSON struct json *normal = fuzz_reread(unit->manifest->document, JSON_COMPACT);
    AUTO(manifest_free) struct manifest *again = manifest_read(normal, "unit.json", &problems);
    REQUIRE(again && problems_total(&problems) == 0);
    REQUIRE(text_equal(again->digest.text, unit->manifest->digest.text));
}

static void read_repository_config(struct slice input)
{
    static const struct repository_source source = { 1, 1, "0123abcd", "sha256:0123abcd" };
    const struct repository_policy *policy = &repository_default_policy;
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(repository_config_free) struct repository_config *config = NULL;
    bool is_accepted = repository_config_read(input, &config, &problems) == 0 &&
                       repository_check_policy(config, policy, &problems) == 0;
    REQUIRE(is_accepted == (problems_total(&problems) == 0));
    if (!is_accepted)
        return;

    AUTO_JSON struct json *document = repository_manifest(config, policy, &source);
    AUTO(manifest_free) struct manifest *manifest = manifest_read(document, "", &problems);
    REQUIRE(manifest);
}

void fuzz(struct slice input)
{
    read_manifest(input);
    read_repository_config(input);
}
