/* The keywords that look at the members of an object. */
#include <string.h>

#include "shared/format/schema/checks.h"
#include "shared/format/schema/run.h"

#define STEPS_PER_COPIED_KEY 4

static bool has_all(struct run *run, const struct rule *rule, struct place *place,
                    const struct json *names)
{
    JSON_FOR_EACH(name, names) {
        if (!run_member(run, place, json_string(name))) {
            run_fail(run, rule, place, "the property $n is missing");
            run->failure.name = json_string(name);
            return false;
        }
    }
    return true;
}

bool check_required(struct run *run, const struct rule *rule, struct place *place)
{
    return has_all(run, rule, place, rule->argument);
}

bool check_dependencies(struct run *run, const struct rule *rule, struct place *place)
{
    for (size_t i = 0; i < rule->branch_count; i++) {
        const struct branch *branch = &rule->branches[i];
        if (!run_member(run, place, json_key(branch->source)))
            continue;
        if (branch->node ? !run_node(run, branch->node, place)
                         : !has_all(run, rule, place, branch->source))
            return false;
    }
    return true;
}

/* Points a failure of the short-lived `name` at the member that it is the key of. */
static void blame_key(struct failure *failure, const struct json *name, const struct json *member)
{
    if (failure->value == name) {
        failure->value = member;
        failure->is_of_key = true;
    }
}

bool check_property_names(struct run *run, const struct rule *rule, struct place *place)
{
    /* A name that passes does not make its member evaluated. */
    struct place unmarked = { .depth = place->depth };

    JSON_FOR_EACH(member, place->value) {
        run_spend(run, place, STEPS_PER_COPIED_KEY + strlen(json_key(member)) / 4);
        AUTO_JSON struct json *name = json_new_string(json_key(member));

        bool passed = run_child(run, rule->node, &unmarked, name, 0);
        blame_key(&run->failure, name, member);
        blame_key(&run->stop, name, member);
        if (!passed)
            return false;
    }
    return true;
}

static const struct branch *branch_named(struct run *run, const struct rule *properties,
                                         const struct place *place, const char *key)
{
    return map_get(&properties->index, run_read(run, place, key));
}

bool check_properties(struct run *run, const struct rule *rule, struct place *place)
{
    size_t index = 0;
    JSON_FOR_EACH(member, place->value) {
        const struct branch *branch = branch_named(run, rule, place, json_key(member));
        if (branch && !run_child(run, branch->node, place, member, index))
            return false;
        index++;
    }
    return true;
}

bool check_pattern_properties(struct run *run, const struct rule *rule, struct place *place)
{
    size_t index = 0;
    JSON_FOR_EACH(member, place->value) {
        if (!run_spend(run, place, 1))
            return false;
        for (size_t i = 0; i < rule->branch_count; i++)
            if (run_search(run, place, rule->branches[i].pattern, json_key(member)) &&
                !run_child(run, rule->branches[i].node, place, member, index))
                return false;
        index++;
    }
    return true;
}

static bool is_additional(struct run *run, const struct rule *rule, const struct place *place,
                          const char *key)
{
    const struct rule *properties = rule->partners[0], *patterns = rule->partners[1];
    if (properties && branch_named(run, properties, place, key))
        return false;
    for (size_t i = 0; patterns && i < patterns->branch_count; i++)
        if (run_search(run, place, patterns->branches[i].pattern, key))
            return false;
    return true;
}

bool check_additional_properties(struct run *run, const struct rule *rule, struct place *place)
{
    size_t index = 0;
    JSON_FOR_EACH(member, place->value) {
        if (is_additional(run, rule, place, json_key(member)) &&
            !run_child(run, rule->node, place, member, index))
            return false;
        index++;
    }
    return true;
}
