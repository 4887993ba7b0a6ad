/* The commands for a Redis that has lost receipts, where workers cannot mend it by themselves. Each
 * ends by giving it a new epoch, which is what lets guarded runs go on. */
#include <stdlib.h>

#include "producer/client/audit/verification.h"
#include "producer/client/audit/writer.h"
#include "producer/commands/commands.h"
#include "producer/io/operator.h"
#include "producer/io/redis.h"
#include "producer/output/progress_bar.h"
#include "shared/settings/output_table.h"
#include "shared/store/receipt/lifetime.h"
#include "shared/store/receipt/mend.h"

#define RECOVERY_SETTINGS                                                                          \
    SETTING_REASON, SETTING_AUDIT_KEY, SETTING_REDIS_URL, KAFKA_SETTINGS, SETTING_JSON

static const struct column reset_columns[] = { { "EPOCH", "/epoch", 34 },
                                               { "REPLACES", "/replaces", 0 },
                                               { 0 } };
static const struct column rebuilt_columns[] = {
    { "COMPLETED", "/completed", 9 }, { "WITHOUT OUTPUT", "/without_output", 14 },
    { "AMBIGUOUS", "/ambiguous", 9 }, { "PERMITTED", "/permitted", 9 },
    { "EPOCH", "/epoch", 0 },         { 0 },
};

struct recovery {
    const struct settings *settings;
    struct kafka_options kafka;
    struct audit_writer audit;
    char *who;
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
    free(self->who);
    audit_writer_done(&self->audit);
    kafka_options_done(&self->kafka);
}

static int show_progress(struct mend *mend, const char *what, size_t done, size_t total,
                         struct error *err)
{
    (void)err;
    if (total > 0)
        progress_show(&CONTAINER_OF(mend, struct recovery, mend)->progress, what, done, total);
    return 0;
}

static int connect_services(struct recovery *self, struct error *err)
{
    const struct settings *settings = self->settings;
    self->mend = (struct mend){
        .homes = { &self->kafka, .fleet = settings_text(settings, SETTING_FLEET) },
        .who = self->who = operator_name(),
        .is_operator = true,
        .on_progress = show_progress,
    };
    if (kafka_options_for_command(settings, &self->kafka, err) < 0 ||
        audit_writer_open(settings, SETTING_AUDIT_KEY, &self->kafka, &self->audit, err) < 0)
        return -1;
    return redis_reach(settings, SETTING_REDIS_URL, &self->mend.homes.redis, err);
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
    self->event = audit_writer_event(event);
    json_put_string(self->event, "justification", settings_text(self->settings, SETTING_REASON));
    return mend_begin(mend, &terms.epoch, err);
}

static int end(struct recovery *self, const struct column *columns, struct error *err)
{
    progress_clear(&self->progress);
    mend_describe(&self->mend, self->event);
    if (audit_writer_record(&self->audit, self->event, err) < 0 ||
        audit_writer_end(&self->audit, mend_finish(&self->mend, err)) < 0)
        return -1;
    struct table table = table_new(self->settings, columns);
    table_print(&table, self->event);
    return EXIT_OK;
}

static int reset(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(recovery_done) struct recovery self = { .settings = settings };
    if (operator_check_reason(settings, true, err) < 0 || connect_services(&self, err) < 0 ||
        begin(&self, "receipts_reset", err) < 0)
        return -1;
    return end(&self, reset_columns, err);
}

static int rebuild(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    (void)operands;
    DONE(recovery_done) struct recovery self = { .settings = settings, .progress = progress_new() };
    DONE(policies_done) struct policies policies = { 0 };
    if (operator_check_reason(settings, false, err) < 0 ||
        policies_read(settings, &policies, err) < 0 || connect_services(&self, err) < 0)
        return -1;

    DONE(verification_done) struct verification verification = { .own_key = self.audit.key };
    struct mend_terms terms = { .policies = &policies,
                                .is_forced = settings_switch(settings, SETTING_FORCE) };
    if (verification_prepare(settings, &verification, err) < 0 ||
        receipt_lifetime(settings, &self.kafka, &policies, &terms.lifetime_ms, err) < 0 ||
        begin(&self, "receipts_rebuilt", err) < 0)
        return -1;
    terms.verifier = verification.verifier;
    if (mend_restore(&self.mend, &terms, self.event, err) < 0)
        return -1;
    return end(&self, rebuilt_columns, err);
}

const struct command receipt_rebuild_command = {
    "receipt rebuild",
    "",
    .summary = "Restore the receipts that Redis has lost from the verified audit trail.",
    .settings = SETTINGS(VERIFICATION_SETTINGS, SETTING_FORCE, SETTING_RECEIPT_DAYS, SETTING_TOPICS,
                         RECOVERY_SETTINGS),
    .run = rebuild,
};

const struct command receipt_reset_command = {
    "receipt reset",
    "",
    .summary = "Accept that Redis has lost its receipts, and let guarded runs go on without them.",
    .settings = SETTINGS(RECOVERY_SETTINGS),
    .run = reset,
};
