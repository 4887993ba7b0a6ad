/* Fetching single records by their offsets. */
#include "shared/base/text.h"
#include "shared/kafka/picker.h"
#include "tests/sim/checks.h"
#include "tests/sim/delays.h"

struct kafka_picker {
    const struct kafka_options *options;
};

int kafka_picker_open(const struct kafka_options *options, struct kafka_picker **ret_picker,
                      struct error *err)
{
    (void)err;
    *ret_picker = NEW(struct kafka_picker);
    (*ret_picker)->options = options;
    return 0;
}

void kafka_picker_free(struct kafka_picker *picker)
{
    free(picker);
}

int kafka_picker_fetch(struct kafka_picker *picker, struct kafka_pick *pick, struct error *err)
{
    if (cluster_round_trip(picker->options, err) < 0)
        return -1;
    const struct log *log = &cluster_topic(pick->topic)->logs[pick->partition];
    pick->records = memory_zeroed(pick->count + 1, sizeof(struct kafka_record *));
    size_t bytes = 0;
    while (pick->answered < pick->count && (bytes == 0 || bytes < pick->byte_limit)) {
        int64_t offset = pick->offsets[pick->answered];
        if ((pick->is_past_end = offset >= log->end))
            break;
        if (log_has_compacted(log, offset)) {
            pick->answered++;
            continue;
        }
        if (text_equal(pick->topic, DELAYED_TOPIC))
            check_polled(current_process(), log->records[offset]);
        pick->records[pick->answered++] = kafka_record_copy(log->records[offset]);
        bytes += kafka_record_bytes(log->records[offset]);
    }
    return 0;
}
