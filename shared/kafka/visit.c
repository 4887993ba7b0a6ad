/* The parts of reader.h that need only its other functions. */
#include <stdlib.h>

#include "shared/kafka/reader.h"

int kafka_reader_visit(struct kafka_reader *reader, kafka_visitor *visit, void *context,
                       struct error *err)
{
    int status = 0;
    while (status == 0) {
        AUTO_FREE struct kafka_record *record = NULL;
        if ((status = kafka_reader_next_noted(reader, &record, err)) < 0 || !record)
            break;
        status = visit(record, context, err);
    }
    return status;
}

int kafka_read_all(const struct kafka_options *options, const char *topic, kafka_visitor *visit,
                   void *context, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(options, topic, READ_FROM_START, &reader, err) < 0)
        return -1;
    return kafka_reader_visit(reader, visit, context, err);
}
