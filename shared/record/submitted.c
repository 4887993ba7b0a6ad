#include "shared/record/submitted.h"

#include <string.h>

#include "shared/record/request.h"
#include "shared/record/run_id.h"

#define RUN_ID_MEMBER "\"run_id\""

static bool is_keyed_request(const struct kafka_record *record)
{
    struct slice value = record->value, stated = kafka_record_header(record, HEADER_RUN_ID);
    if (record->key.size == 0 || (stated.data && !slice_equal(stated, record->key)) ||
        value.size == 0 || !memmem(value.data, value.size, RUN_ID_MEMBER, strlen(RUN_ID_MEMBER)))
        return false;
    DONE(request_done) struct request request = { 0 };
    return request_decode(value, &request, &(struct error){ 0 }) == 0 && request.run_id &&
           slice_equal(slice_of(request.run_id), record->key);
}

bool record_is_submitted(const struct kafka_record *record)
{
    return kafka_record_header(record, HEADER_SUBMITTED).data || is_keyed_request(record);
}
