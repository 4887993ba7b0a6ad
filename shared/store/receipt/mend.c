/* The first and the last step of a mend, which make its Redis the only one that starts runs. */
#include "shared/store/receipt/mend.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/topics.h"

/* Somewhat longer than the lease, as no two clocks keep the same pace. */
#define NOTICE_MS (EPOCH_LEASE_MS + EPOCH_LEASE_MS / 20)
#define NAP_MS 50

static int explain_void_notice(const struct mend *mend, struct error *err)
{
    if (!mend->log.objector)
        return error_set(err, ERR_MALFORMED,
                         "somebody else is replacing the epoch; check that all workers have the "
                         "same --redis-url");
    return error_set(err, ERR_MALFORMED,
                     "the fleet's receipts are not at %s: %.300s still has them. Check --redis-url",
                     redis_label(mend->homes.redis), mend->log.objector);
}

/* A notice that stands already serves as well, so a mend that keeps failing adds no records. */
static int give_notice(struct mend *mend, struct error *err)
{
    if (epoch_read_log(&mend->homes, &mend->log, err) < 0)
        return -1;
    mend->notice = *mend->log.notice.text ? mend->log.notice : token_new();
    AUTO_JSON struct json *record = epoch_notice_new(&mend->notice, mend->who, clock_unix_ms());
    if (!*mend->log.notice.text && epoch_write_log(&mend->homes, record, &mend->log, err) < 0)
        return -1;

    for (int64_t end_ms = clock_monotonic_ms() + NOTICE_MS; clock_monotonic_ms() < end_ms;
         clock_sleep_ms(NAP_MS))
        if (mend->on_progress(mend, "waiting for other workers", 0, 0, err) < 0)
            return -1;
    if (epoch_read_log(&mend->homes, &mend->log, err) < 0)
        return -1;
    return text_equal(mend->log.notice.text, mend->notice.text) ? 0
                                                                : explain_void_notice(mend, err);
}

int mend_begin(struct mend *mend, const struct epoch *seen, struct error *err)
{
    mend->lease.is_operator = mend->is_operator;
    int status = bookmark_lock(&mend->homes, seen, &mend->lease, err);
    if (status <= 0)
        return status;
    mend->has_lease = true;

    /* Every start that any Redis has allowed lies before the ends that are noted here. */
    struct topic_name audit = topic_name(mend->homes.fleet, TOPIC_AUDIT);
    bool restores_all = mend->is_operator || !mend->lease.offsets;
    if ((restores_all && epoch_forgive_evictions(&mend->homes, err) < 0) ||
        give_notice(mend, err) < 0 || bookmark_renew(&mend->homes, &mend->lease, err) < 0 ||
        kafka_reader_open(mend->homes.kafka, audit.text, READ_NOTHING, &mend->trail, err) < 0)
        return -1;
    mend->replaced = mend->log.current;
    mend->next = epoch_new();
    return 1;
}

void mend_describe(const struct mend *mend, struct json *event)
{
    json_put_string(event, "epoch", mend->next.text);
    json_put_string(event, "replaces", mend->replaced.text);
}

int mend_finish(struct mend *mend, struct error *err)
{
    AUTO_JSON struct json *record =
        epoch_record_new(&mend->replaced, &mend->next, &mend->notice, clock_unix_ms());
    AUTO_JSON struct json *ends = kafka_reader_ends(mend->trail);
    if (bookmark_renew(&mend->homes, &mend->lease, err) < 0 ||
        epoch_write_log(&mend->homes, record, &mend->log, err) < 0)
        return -1;
    if (!epoch_equal(&mend->log.current, &mend->next))
        return explain_void_notice(mend, err);
    if (bookmark_finish(&mend->homes, &mend->lease, &mend->next, ends, err) < 0)
        return -1;
    mend->has_lease = false;
    return 0;
}

void mend_done(struct mend *mend, const char *trouble)
{
    if (mend->has_lease)
        bookmark_unlock(&mend->homes, &mend->lease, trouble);
    json_free(TAKE(mend->lease.offsets));
    kafka_reader_free(TAKE(mend->trail));
    epoch_log_done(&mend->log);
}
