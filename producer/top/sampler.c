#include "producer/top/sampler.h"

#include <errno.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/pulse.h"
#include "shared/record/topics.h"
#include "shared/store/keys.h"

#define INTERVAL_MS 1000

int sampler_open(const struct settings *settings, struct sampler *sampler, struct error *err)
{
    sampler->fleet = settings_text(settings, SETTING_FLEET);
    pthread_mutex_init(&sampler->lock, NULL);
    if (kafka_options_read(settings, &sampler->kafka, err) < 0 ||
        redis_address_read(settings, SETTING_REDIS_URL, &sampler->address, err) < 0)
        return -1;
    return policies_read(settings, &sampler->policies, err);
}

/* What is no pulse of this release is passed over. */
static int read_pulses(struct sampler *sampler, struct json *rows, struct error *err)
{
    AUTO_FREE char *index = pulse_index_key(sampler->fleet);
    AUTO_FREE char *newest = string_format("%d", -SAMPLER_WORKERS_MAX);
    DONE(redis_reply_done) struct redis_reply keys = { 0 };
    if ((!sampler->redis && redis_connect(&sampler->address, &sampler->redis, err) < 0) ||
        redis_call(sampler->redis, REDIS_WORDS("ZRANGE", index, newest, "-1"), &keys, err) < 0)
        return -1;
    for (size_t i = 0; i < keys.count; i++)
        redis_queue(sampler->redis, REDIS_WORDS("GET", redis_reply_text(&keys, i)));
    for (size_t i = 0; i < keys.count; i++) {
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        AUTO_JSON struct json *pulse = NULL;
        if (redis_await(sampler->redis, &reply, err) < 0)
            return -1;
        if (json_parse_data(slice_of(redis_reply_text(&reply, 0)), &pulse, &(struct error){ 0 }) ==
                0 &&
            text_equal(json_get_string(pulse, "schema"), PULSE_SCHEMA))
            json_append(rows, TAKE(pulse));
    }
    return 0;
}

static void add_lag(struct json *rows, const char *topic, const struct topic_lag *lag)
{
    struct json *row = json_append(rows, json_new_object());
    json_put_string(row, "topic", topic);
    json_put_integer(row, "partitions", lag->partitions);
    json_put_integer(row, "lag", lag->records);
}

/* The deferred topic is nearly always empty, and then gets no row. */
static int read_lags(struct sampler *sampler, struct json *rows, struct error *err)
{
    if (!sampler->inspector &&
        kafka_inspector_open(&sampler->kafka, sampler->fleet, &sampler->inspector, err) < 0)
        return -1;
    struct topic_lag lag;
    for (size_t i = 0; i < sampler->policies.count; i++) {
        const struct policy *policy = &sampler->policies.items[i];
        if (kafka_inspector_lag(sampler->inspector, policy->topic, policy->starts_at_end, &lag,
                                err) < 0)
            return -1;
        add_lag(rows, policy->topic, &lag);
    }
    struct topic_name deferred = topic_name(sampler->fleet, TOPIC_DEFERRED);
    if (kafka_inspector_lag(sampler->inspector, deferred.text, false, &lag, err) < 0)
        return -1;
    if (lag.records > 0)
        add_lag(rows, deferred.text, &lag);
    return 0;
}

static bool renew(struct sampler *sampler, struct sample *kept,
                  int (*fill)(struct sampler *sampler, struct json *rows, struct error *err))
{
    struct sample sample = { .rows = json_new_array() };
    struct error err;
    if (fill(sampler, sample.rows, &err) < 0) {
        json_free(TAKE(sample.rows));
        sample.trouble = err;
    }
    pthread_mutex_lock(&sampler->lock);
    json_free(kept->rows);
    *kept = sample;
    pthread_mutex_unlock(&sampler->lock);
    return sample.trouble.code == ERR_NONE;
}

static void ask_redis(struct sampler *sampler)
{
    if (!renew(sampler, &sampler->pulses, read_pulses))
        redis_free(TAKE(sampler->redis));
}

void sampler_ask(struct sampler *sampler)
{
    renew(sampler, &sampler->lags, read_lags);
    ask_redis(sampler);
}

static _Noreturn void *keep_asking_redis(void *sampler)
{
    for (;; clock_sleep_ms(INTERVAL_MS))
        ask_redis(sampler);
}

static _Noreturn void *keep_asking_kafka(void *context)
{
    struct sampler *sampler = context;
    for (;; clock_sleep_ms(INTERVAL_MS))
        renew(sampler, &sampler->lags, read_lags);
}

int sampler_start(struct sampler *sampler, struct error *err)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, keep_asking_redis, sampler)) ||
        (errno = pthread_create(&thread, NULL, keep_asking_kafka, sampler)))
        return error_errno(err, ERR_SYSTEM, "start a thread");
    return 0;
}

struct json *sampler_snapshot(struct sampler *sampler)
{
    pthread_mutex_lock(&sampler->lock);
    struct json *snapshot =
        snapshot_new(sampler->fleet, clock_unix_ms(), &sampler->pulses, &sampler->lags);
    pthread_mutex_unlock(&sampler->lock);
    return snapshot;
}

void sampler_done(struct sampler *sampler)
{
    json_free(sampler->pulses.rows);
    json_free(sampler->lags.rows);
    redis_free(sampler->redis);
    kafka_inspector_free(sampler->inspector);
    redis_address_done(&sampler->address);
    kafka_options_done(&sampler->kafka);
    policies_done(&sampler->policies);
}
