#include "producer/client/receipt/recovery.h"

#include "producer/client/audit/writer.h"
#include "producer/client/fleet/progress.h"
#include "shared/store/receipt/mend.h"

struct recovery {
    const struct fleet *fleet;
    const char *reason;
    struct kafka_options kafka;
    struct audit_writer audit;
    struct mend mend;
    struct json *event;
    struct progress progress;
};

static void recovery_done(struct recovery *self)
{
    progress_clear(&self->progress);
    mend_done(&self->mend, "");
    redis_free(self->mend.homes.redis);
    json_free(self->event);
    audit_writer_done(&self->audit);
    kafka_options_done(&self->kafka);
}

static int report_progress(struct mend *mend, const char *what, size_t done, size_t total,
                           struct error *err)
{
    (void)err;
    if (total > 0)
        progress_report(&CONTAINER_OF(mend, struct recovery, mend)->progress, what, done, total);
    return 0;
}

static int connect_services(struct recovery *self, struct error *err)
{
    const struct fleet *fleet = self->fleet;
    self->mend = (struct mend){
        .homes = { &self->kafka, .fleet = fleet->name },
        .who = fleet->operator_name,
        .is_operator = true,
        .on_progress = report_progress,
    };
    if (fleet->read_kafka_options(fleet, &self->kafka, err) < 0 ||
        audit_writer_open(fleet, &self->kafka, &self->audit, err) < 0)
        return -1;
    return fleet_connect_redis(fleet, REDIS_FOR_RECEIPTS, &self->mend.homes.redis, err);
}

/* A loss that workers have mended still counts, as an operator may know more keys than they do. */
static int begin(struct recovery *self, const char *event, struct error *err)
{
    struct mend *mend = &self->mend;
    struct bookmark_terms terms = { 0 };
    struct bookmark_state state;
    if (epoch_read_log(&mend->homes, &mend->log, err) < 0 ||
        epoch_in_redis(&mend->homes, &terms.epoch, err) < 0 ||
        bookmark_look(&mend->homes, &terms, &state, err) < 0)
        return -1;
    if (!*mend->log.current.text)
        return error_set(err, ERR_MALFORMED, "no worker has served this fleet yet; check --fleet");
    if (epoch_equal(&mend->log.current, &terms.epoch) && !state.was_mended &&
        (state.is_continuous || !mend->log.has_bookmark))
        return error_set(
            err, ERR_MALFORMED,
            "this Redis has Kafka's epoch, so no loss is known. If workers wait, check "
            "their --redis-url. If it has lost only some receipts, first delete its key "
            "%s:epoch",
            mend->homes.fleet);
    self->event = audit_operator_event(self->fleet, event);
    json_put_string(self->event, "justification", self->reason);
    return mend_begin(mend, &terms.epoch, err);
}

static int end(struct recovery *self, struct json **ret_event, struct error *err)
{
    progress_clear(&self->progress);
    mend_describe(&self->mend, self->event);
    if (audit_writer_record(&self->audit, self->event, err) < 0 ||
        audit_writer_end(&self->audit, mend_finish(&self->mend, err)) < 0)
        return -1;
    *ret_event = TAKE(self->event);
    return 0;
}

int recovery_rebuild(const struct fleet *fleet, const struct rebuild_options *options,
                     struct json **ret_event, struct error *err)
{
    DONE(recovery_done)
    struct recovery self = { fleet, options->reason, .progress = progress_new(fleet) };
    if (audit_check_reason(options->reason, false, err) < 0 || connect_services(&self, err) < 0)
        return -1;

    DONE(verification_done)
    struct verification verification = { options->verification, .own_key = self.audit.key };
    struct mend_terms terms = { .policies = options->policies, .is_forced = options->is_forced };
    if (verification_prepare(&verification, err) < 0 ||
        options->find_lifetime(fleet, &self.kafka, options->policies, &terms.lifetime_ms, err) <
            0 ||
        begin(&self, "receipts_rebuilt", err) < 0)
        return -1;
    terms.verifier = verification.verifier;
    if (mend_restore(&self.mend, &terms, self.event, err) < 0)
        return -1;
    return end(&self, ret_event, err);
}

int recovery_reset(const struct fleet *fleet, const char *reason, struct json **ret_event,
                   struct error *err)
{
    DONE(recovery_done) struct recovery self = { fleet, .reason = reason };
    if (audit_check_reason(reason, true, err) < 0 || connect_services(&self, err) < 0 ||
        begin(&self, "receipts_reset", err) < 0)
        return -1;
    return end(&self, ret_event, err);
}
