#include "shared/store/receipt/lifetime.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/kafka/admin.h"

#define DAYS_LEAST 30

int receipt_lifetime(const struct settings *settings, const struct kafka_options *kafka,
                     const struct policies *policies, int64_t *ret_ms, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < policies->count; i++)
        strings_add(&topics, policies->items[i].topic);
    int64_t retention_ms = 0;
    if (kafka_longest_retention(kafka, &topics, &retention_ms, err) < 0) {
        if (err->code != ERR_NOT_SUPPORTED)
            return -1;
        log_line(settings->given[SETTING_RECEIPT_DAYS] ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
                 "%s. Make sure that --receipt-days is longer", err->message);
    }

    int64_t most = setting_table[SETTING_RECEIPT_DAYS].most;
    int64_t needed = retention_ms / MS_PER_DAY < most ? retention_ms / MS_PER_DAY + 1 : most;
    int64_t days = needed > DAYS_LEAST ? needed : DAYS_LEAST;
    if (settings->given[SETTING_RECEIPT_DAYS])
        days = settings_integer(settings, SETTING_RECEIPT_DAYS);
    if (days < needed)
        log_warning("requests may stay in Kafka for %" PRId64 " days, so one that is read again "
                    "may outlive its receipt; raise --receipt-days",
                    needed);
    *ret_ms = days * MS_PER_DAY;
    return 0;
}
