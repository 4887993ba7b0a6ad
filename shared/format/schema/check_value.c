/* The keywords that judge a value as a whole, without subschemas. */
#include <stdlib.h>
#include <string.h>

#include "shared/format/number.h"
#include "shared/format/schema/checks.h"
#include "shared/format/schema/run.h"

/* A divisor is below 2^64, so more zeros than this bring no factor that it still needs. */
#define USEFUL_ZEROS_MAX 64

/* Reading digits is slower than reading text. */
static const char *read_number(struct run *run, const struct place *place,
                               const struct json *number)
{
    const char *text = json_number_text(number);
    run_spend(run, place, 1 + strlen(text) / 4);
    return text;
}

bool check_type(struct run *run, const struct rule *rule, struct place *place)
{
    if (rule->types & TYPE_BIT(place->type))
        return true;
    if (place->type == JSON_NUMBER && (rule->types & TYPE_BIT_INTEGER)) {
        const char *text = read_number(run, place, place->value);
        if (!strpbrk(text, ".eE") || number_is_whole(text))
            return true;
    }
    return run_fail(run, rule, place, "$v is not of type $b");
}

static bool is_listed(struct run *run, const struct rule *rule, const struct place *place)
{
    if (!(rule->types & TYPE_BIT(place->type)))
        return false;
    buffer_truncate(&run->scratch, 0);
    run_fingerprint(run, place, place->value);
    return map_get(&rule->index, buffer_slice(&run->scratch)) != NULL;
}

bool check_const(struct run *run, const struct rule *rule, struct place *place)
{
    return is_listed(run, rule, place) || run_fail(run, rule, place, "$v is not $b");
}

bool check_enum(struct run *run, const struct rule *rule, struct place *place)
{
    return is_listed(run, rule, place) || run_fail(run, rule, place, "$v is not one of $b");
}

/* Rounding never reverses an order, so doubles that differ settle it. */
static int compare_to_bound(struct run *run, const struct rule *rule, const struct place *place)
{
    const char *text = read_number(run, place, place->value);
    double rounded = json_double(place->value, 0);
    if (rounded != rule->number)
        return rounded < rule->number ? -1 : 1;
    return number_compare(text, read_number(run, place, rule->argument));
}

bool check_minimum(struct run *run, const struct rule *rule, struct place *place)
{
    return compare_to_bound(run, rule, place) >= 0 ||
           run_fail(run, rule, place, "$v is below the minimum of $b");
}

bool check_maximum(struct run *run, const struct rule *rule, struct place *place)
{
    return compare_to_bound(run, rule, place) <= 0 ||
           run_fail(run, rule, place, "$v is above the maximum of $b");
}

bool check_exclusive_minimum(struct run *run, const struct rule *rule, struct place *place)
{
    return compare_to_bound(run, rule, place) > 0 ||
           run_fail(run, rule, place, "$v is not above $b");
}

bool check_exclusive_maximum(struct run *run, const struct rule *rule, struct place *place)
{
    return compare_to_bound(run, rule, place) < 0 ||
           run_fail(run, rule, place, "$v is not below $b");
}

/* The power of ten that the last digit stands for. */
static int64_t scale_of(const struct decimal *decimal)
{
    return decimal->exponent - (int64_t)decimal->digits.size;
}

/* Long division, digit by digit. The divisor has so few digits that ten times it fits 64 bits. */
static bool is_multiple(const char *text, const char *divisor_text)
{
    DONE(decimal_done) struct decimal value = decimal_read(text);
    DONE(decimal_done) struct decimal divisor = decimal_read(divisor_text);
    int64_t zeros = scale_of(&value) - scale_of(&divisor);
    if (zeros < 0)
        return value.digits.size == 0;

    uint64_t modulus = strtoull(buffer_text(&divisor.digits), NULL, 10), remainder = 0;
    for (const char *digit = buffer_text(&value.digits); *digit; digit++)
        remainder = (remainder * 10 + (uint64_t)(*digit - '0')) % modulus;
    for (int64_t i = 0; remainder != 0 && i < zeros && i < USEFUL_ZEROS_MAX; i++)
        remainder = remainder * 10 % modulus;
    return remainder == 0;
}

bool check_multiple_of(struct run *run, const struct rule *rule, struct place *place)
{
    return is_multiple(read_number(run, place, place->value),
                       read_number(run, place, rule->argument)) ||
           run_fail(run, rule, place, "$v is not a multiple of $b");
}

static bool fail_size(struct run *run, const struct rule *rule, struct place *place,
                      const char *complaint)
{
    run_fail(run, rule, place, complaint);
    run->failure.numbers[0] = run_size(run, place);
    return false;
}

bool check_min_size(struct run *run, const struct rule *rule, struct place *place)
{
    return run_size(run, place) >= rule->count ||
           fail_size(run, rule, place, "$v has a length of $1, below the minimum of $b");
}

bool check_max_size(struct run *run, const struct rule *rule, struct place *place)
{
    return run_size(run, place) <= rule->count ||
           fail_size(run, rule, place, "$v has a length of $1, above the maximum of $b");
}

bool check_pattern(struct run *run, const struct rule *rule, struct place *place)
{
    return run_search(run, place, rule->pattern, json_string(place->value)) ||
           run_fail(run, rule, place, "$v does not match $b");
}
