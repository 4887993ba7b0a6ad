/* The keywords that combine the verdicts of subschemas. */
#include "shared/format/schema/checks.h"
#include "shared/format/schema/run.h"

bool check_ref(struct run *run, const struct rule *rule, struct place *place)
{
    return run_node(run, rule->node, place);
}

bool check_all_of(struct run *run, const struct rule *rule, struct place *place)
{
    for (size_t i = 0; i < rule->branch_count; i++)
        if (!run_node(run, rule->branches[i].node, place))
            return false;
    return true;
}

/* Counts the alternatives that fit, up to `enough`. If none does, the nearest miss is the failure.
 */
static size_t count_fits(struct run *run, const struct rule *rule, struct place *place,
                         size_t enough)
{
    struct failure nearest = { 0 };
    size_t fits = 0;

    for (size_t i = 0; i < rule->branch_count && fits < enough; i++) {
        if (run_node(run, rule->branches[i].node, place))
            fits++;
        else if (!nearest.complaint || run->failure.progress > nearest.progress)
            nearest = run->failure;
    }
    if (fits == 0) {
        run->failure = nearest;
        run->failure.among = rule->keyword->name;
    }
    return fits;
}

bool check_any_of(struct run *run, const struct rule *rule, struct place *place)
{
    /* Every alternative that fits adds to what was evaluated. */
    return count_fits(run, rule, place, place->evaluated ? rule->branch_count : 1) > 0;
}

bool check_one_of(struct run *run, const struct rule *rule, struct place *place)
{
    size_t fits = count_fits(run, rule, place, 2);
    return fits > 1 ? run_fail(run, rule, place, "$v fits more than one alternative") : fits == 1;
}

bool check_not(struct run *run, const struct rule *rule, struct place *place)
{
    return !run_node(run, rule->node, place) || run_fail(run, rule, place, "$v must not match $b");
}

bool check_if(struct run *run, const struct rule *rule, struct place *place)
{
    const struct rule *chosen = rule->partners[run_node(run, rule->node, place) ? 0 : 1];
    return !chosen || run_node(run, chosen->node, place);
}

bool check_unevaluated(struct run *run, const struct rule *rule, struct place *place)
{
    size_t index = 0;
    JSON_FOR_EACH(child, place->value) {
        if (!place->evaluated[index] && !run_child(run, rule->node, place, child, index))
            return false;
        index++;
    }
    return true;
}
