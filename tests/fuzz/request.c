/* A request that is written again, as a redrive does, is accepted again as the same operation. */
#include "shared/record/request.h"

#include <string.h>

#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

void fuzz(struct slice input)
{
    DONE(request_done) struct request request = { 0 };
    struct error err = { 0 };
    bool is_accepted =
        fuzz_accepted(request_decode(input, &request, &err), &err, ERR_INVALID_REQUEST);
    REQUIRE(!request.run_id || strlen(request.run_id) <= REQUEST_ID_BYTES_MAX);
    if (!is_accepted)
        return;
    REQUIRE(json_type(request.input) == JSON_OBJECT);
    REQUIRE((request.kind == KIND_UNIT) == (request.unit_id != NULL));

    DONE(request_done) struct request again = { 0 };
    REQUIRE(request_adopt(fuzz_reread(request.document, JSON_COMPACT), &again, &err) == 0);
    REQUIRE(text_equal(request_hash(&request).text, request_hash(&again).text));
}
