#include "shared/record/limits.h"

#include <math.h>

const struct shape limits_members[] = {
    [LIMIT_TIMEOUT_SECONDS] = { "timeout_seconds", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    [LIMIT_MEMORY_MB] = { "memory_mb", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    [LIMIT_CPU_CORES] = { "cpu_cores", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    [LIMIT_MAX_PROCESSES] = { "max_processes", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    [LIMIT_DISK_MB] = { "disk_mb", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    [LIMIT_COUNT] = { 0 },
};

/* `least` and `most` are what the kernel can be told. */
static const struct {
    double least, fallback, most;
} ranges[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT_SECONDS] = { 0.001, 300, 365 * 86400 },
    [LIMIT_MEMORY_MB] = { 1, 512, 1 << 30 },
    [LIMIT_CPU_CORES] = { 0.01, 1, 4096 },
    [LIMIT_MAX_PROCESSES] = { 1, 512, 1 << 22 },
    [LIMIT_DISK_MB] = { 1, 256, 1 << 30 },
};

struct limits limits_read(const struct json *object)
{
    struct limits limits;
    for (int i = 0; i < LIMIT_COUNT; i++)
        limits.amount[i] = json_double(json_get(object, limits_members[i].key), 0);
    return limits;
}

struct json *limits_to_json(const struct limits *limits)
{
    struct json *object = json_new_object();
    for (int i = 0; i < LIMIT_COUNT; i++) {
        double amount = limits->amount[i];
        bool whole = amount == floor(amount) && amount < 0x1p53;
        if (amount > 0)
            json_add(object, limits_members[i].key,
                     whole ? json_new_integer((int64_t)amount) : json_new_double(amount));
    }
    return object;
}

static double tighter(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) : fmax(a, b);
}

struct limits limits_resolve(const struct limits *unit, const struct limits *request,
                             const struct limits *ceilings)
{
    struct limits resolved;
    for (int i = 0; i < LIMIT_COUNT; i++) {
        double stated = tighter(unit->amount[i], request->amount[i]);
        double amount = tighter(stated > 0 ? stated : ranges[i].fallback, ceilings->amount[i]);
        resolved.amount[i] = fmin(fmax(amount, ranges[i].least), ranges[i].most);
    }
    return resolved;
}
