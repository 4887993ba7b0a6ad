/* The keywords that look at the items of an array. */
#include <stdlib.h>
#include <string.h>

#include "shared/format/schema/checks.h"
#include "shared/format/schema/run.h"

#define STEPS_PER_SORTED_ITEM 8

/* An item's fingerprint, as a part of the run's scratch buffer. */
struct print {
    size_t start;
    size_t size;
    size_t index;
};

/* Takes a schema for each position, or one schema for all that the partner's positions leave. */
bool check_items(struct run *run, const struct rule *rule, struct place *place)
{
    size_t first = rule->partners[0] ? rule->partners[0]->branch_count : 0, index = 0;
    run_spend(run, place, first);

    JSON_FOR_EACH(item, place->value) {
        if (!rule->node && index == rule->branch_count)
            break;
        const struct node *node = rule->node ? rule->node : rule->branches[index].node;
        if (index >= first && !run_child(run, node, place, item, index))
            return false;
        index++;
    }
    return true;
}

bool check_additional_items(struct run *run, const struct rule *rule, struct place *place)
{
    const struct rule *items = rule->partners[0];
    bool follows_positions = items && !items->node;
    return !follows_positions || check_items(run, rule, place);
}

bool check_contains(struct run *run, const struct rule *rule, struct place *place)
{
    const struct rule *least = rule->partners[0], *most = rule->partners[1];
    size_t needed = least ? least->count : 1, found = 0, index = 0;

    JSON_FOR_EACH(item, place->value) {
        if (found >= needed && !most && !place->evaluated)
            break;
        found += run_child(run, rule->node, place, item, index++);
    }

    if (most && found > most->count)
        run_fail(run, most, place, "the count of matching items is $1, above the maximum of $b");
    else if (found >= needed)
        return true;
    else if (least)
        run_fail(run, least, place, "the count of matching items is $1, below the minimum of $b");
    else
        run_fail(run, rule, place, "no item matches $b");
    run->failure.numbers[0] = found;
    return false;
}

static int compare_bytes(const struct print *a, const struct print *b, const char *bytes)
{
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(bytes + a->start, bytes + b->start, a->size);
}

static int compare_prints(const void *left, const void *right, void *bytes)
{
    const struct print *a = left, *b = right;
    int order = compare_bytes(a, b, bytes);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

bool check_unique_items(struct run *run, const struct rule *rule, struct place *place)
{
    size_t count = json_is_true(rule->argument) ? run_size(run, place) : 0, index = 0;
    if (count < 2)
        return true;

    AUTO_FREE struct print *prints = memory_zeroed(count, sizeof *prints);
    buffer_truncate(&run->scratch, 0);
    JSON_FOR_EACH(item, place->value) {
        size_t start = run->scratch.size;
        run_fingerprint(run, place, item);
        prints[index] = (struct print){ start, run->scratch.size - start, index };
        index++;
    }
    if (!run_spend(run, place, count * STEPS_PER_SORTED_ITEM))
        return false;
    qsort_r(prints, count, sizeof *prints, compare_prints, run->scratch.data);

    for (size_t i = 1; i < count; i++) {
        if (compare_bytes(&prints[i - 1], &prints[i], run->scratch.data) == 0) {
            run_fail(run, rule, place, "items $1 and $2 are equal");
            run->failure.numbers[0] = prints[i - 1].index;
            run->failure.numbers[1] = prints[i].index;
            return false;
        }
    }
    return true;
}
