/* What every Check suite uses. A test registers itself, and each file is a suite. Every row of a
 * looping test passes or fails alone, in a process of its own. Tests run in the project's root. */
#pragma once

#include <check.h>

#include "shared/format/json.h"

#define TEST(name) TEST_LOOP(name, 1, NULL)
/* The body runs once for each `row` of an array. */
#define TEST_ROWS(name, rows)                                                                      \
    static void name##_row(const __typeof__((rows)[0]) *row);                                      \
    TEST_LOOP(name, ARRAY_LENGTH(rows), NULL)                                                      \
    {                                                                                              \
        name##_row(&(rows)[_i]);                                                                   \
    }                                                                                              \
    static void name##_row(const __typeof__((rows)[0]) *row)
/* The body runs once for each `vector` in tests/vectors/FILE.jsonl. */
#define TEST_VECTORS(name, file)                                                                   \
    static void name##_vector(const struct json *vector);                                          \
    TEST_LOOP(name, vector_count(file), NULL)                                                      \
    {                                                                                              \
        AUTO_JSON struct json *vector = vector_load(file, (size_t)_i);                             \
        name##_vector(vector);                                                                     \
    }                                                                                              \
    static void name##_vector(const struct json *vector)
/* The body runs `count` times, with `_i` counting. A count of 0 is a skip if `why_skipped` says
 * why, and otherwise a failure. */
#define TEST_LOOP(name, count, why_skipped)                                                        \
    static void name(int _i);                                                                      \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        static const TTest test = { #name, name, __FILE__, __LINE__ };                             \
        test_register(&test, count, why_skipped);                                                  \
    }                                                                                              \
    static void name(int _i __attribute__((unused)))

/* Both expect a `struct error err` in scope. */
#define ASSERT_OK(call) ck_assert_msg((call) == 0, "%s failed: %s", #call, err.message)
#define ASSERT_FAILS(call, expected_code, part)                                                    \
    do {                                                                                           \
        ck_assert_msg((call) < 0, "%s did not fail", #call);                                       \
        ck_assert_str_eq(error_name(err.code), error_name(expected_code));                         \
        assert_contains(err.message, part);                                                        \
    } while (0)

void test_register(const TTest *test, size_t count, const char *why_skipped);

void assert_contains(const char *text, const char *part);
/* Compares as compact text, so order and spelling count. */
void assert_json(const struct json *value, const char *expected);

/* Parses text that is known to be good. A backquote stands for a double quote. */
struct json *test_json(const char *text);
/* A new folder that is removed when the suites end. */
char *test_folder(void);
/* Writes a file, and makes the folders that lead to it. */
void test_write(const char *folder, const char *path, const char *text);
/* A seeded generator: the next number below `limit`. */
size_t test_random(uint64_t *state, size_t limit);

size_t vector_count(const char *file);
struct json *vector_load(const char *file, size_t index);
/* The bytes of a string, NUL included. */
struct buffer vector_bytes(const struct json *vector, const char *pointer);
