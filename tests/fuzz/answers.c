/* The input is what a resident prints. Chunks make no difference. Unless it has pieces, no byte is
 * lost or made up before the answer, and an answer that is JSON has the call's id. */
#include "worker/plan/answers.h"

#include <limits.h>
#include <string.h>

#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/plan/resident.h"

#define ID "c0ffee"
#define LIMIT 200

struct reading {
    enum finding finding;
    struct buffer printed;
    struct answer_reader reader;
};

static void reading_done(struct reading *reading)
{
    buffer_done(&reading->printed);
    answer_reader_done(&reading->reader);
}

static void read_all(struct slice rest, const char *id, size_t chunk_size, struct reading *reading)
{
    answer_reader_expect(&reading->reader, id, LIMIT);
    while (rest.size > 0 && reading->finding == FOUND_NOTHING) {
        struct slice chunk = { rest.data, rest.size < chunk_size ? rest.size : chunk_size };
        reading->finding = answer_reader_feed(&reading->reader, chunk, &reading->printed);
        rest = slice_from(rest, chunk.size);
        REQUIRE(reading->reader.line.size <= PIPE_BUF);
    }
    if (reading->finding == FOUND_NOTHING)
        reading->finding = answer_reader_finish(&reading->reader, &reading->printed);
}

static void check_answer(const struct buffer *line)
{
    AUTO_JSON struct json *answer = NULL;
    AUTO_JSON struct json *output = NULL;
    struct error err = { 0 };
    if (json_parse_data(buffer_slice(line), &answer, &err) == 0)
        REQUIRE(text_equal(json_get_string(answer, "id"), ID));
    int64_t exit_code = 0;
    int status = resident_read_answer(&(struct plan){ 0 }, &(struct capture){ .bytes = *line },
                                      true, &(struct secrets){ 0 }, &output, &exit_code, &err);
    REQUIRE((status == 0) == (output != NULL));
    REQUIRE((status < 0 && err.code == ERR_NONZERO_EXIT) == (exit_code > 0) && exit_code < 256);
}

static void check(struct slice input, const char *id)
{
    DONE(reading_done) struct reading whole = { 0 };
    DONE(reading_done) struct reading cut = { 0 };
    read_all(input, id, SIZE_MAX, &whole);
    read_all(input, id, 1 + input.size % 7, &cut);
    REQUIRE(whole.finding == cut.finding);
    REQUIRE(slice_equal(buffer_slice(&whole.printed), buffer_slice(&cut.printed)));
    REQUIRE(slice_equal(buffer_slice(&whole.reader.line), buffer_slice(&cut.reader.line)));
    if (input.size > 0 && memchr(input.data, '\x1e', input.size))
        return;
    if (id && whole.finding == FOUND_LINE)
        check_answer(&whole.reader.line);

    buffer_add_slice(&whole.printed, buffer_slice(&whole.reader.line));
    REQUIRE(whole.finding == FOUND_NOTHING ? whole.printed.size == input.size
                                           : whole.printed.size <= input.size);
    REQUIRE(slice_equal(buffer_slice(&whole.printed),
                        (struct slice){ input.data, whole.printed.size }));
}

void fuzz(struct slice input)
{
    check(input, NULL);
    check(input, ID);
}
