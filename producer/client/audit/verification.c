#include "producer/client/audit/verification.h"

#include <fcntl.h>
#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/encoding.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

#define CHECKPOINT_BYTES_MAX (64 * MIB)

static int expect(struct verifier *verifier, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_JSON struct json *checkpoint = NULL;
    if (text_file_read(path, CHECKPOINT_BYTES_MAX, &text, err) < 0 ||
        json_parse(buffer_slice(&text), &checkpoint, err) < 0 ||
        verifier_expect(verifier, checkpoint, err) < 0)
        return error_wrap(err, ERR_USAGE, "--checkpoint %s", path);
    return 0;
}

static int64_t count(const struct verification *verification, const char *key)
{
    return json_integer(json_get(verification->report, key), 0);
}

static void take(struct slice bytes, struct place place, void *verifier)
{
    verifier_add(verifier, bytes, place);
}

int verification_prepare(struct verification *verification, struct error *err)
{
    struct keyring *keys = &verification->keys;
    if (keyring_load(keys, &verification->options.public_keys, err) < 0)
        return -1;
    if (verification->own_key)
        keyring_add(keys, verification->own_key);
    verification->verifier = verifier_new(keys->count > 0 ? keys : NULL);
    verifier_set_witness(verification->verifier, verification->witness, verification->context);

    const char *checkpoint = verification->options.checkpoint_path;
    return checkpoint ? expect(verification->verifier, checkpoint, err) : 0;
}

int verification_run(const struct fleet *fleet, struct verification *verification,
                     struct error *err)
{
    if (verification_prepare(verification, err) < 0)
        return -1;
    struct trail_reading reading = {
        fleet,    verification->options.export,
        take,     verification->verifier,
        ALL_TIME, .needed = verification->needed ? *verification->needed : ALL_TIME,
    };
    if (trail_read(&reading, err) < 0)
        return -1;
    verification->has_expired = reading.has_expired;
    verification->report = verifier_report(verification->verifier);
    if (verification->keys.count == 0)
        fleet_notice(fleet, NOTICE_WARNING,
                     "no --key is given, so any seal passes, a forged one too");
    return 0;
}

void verification_done(struct verification *verification)
{
    json_free(TAKE(verification->report));
    verifier_free(TAKE(verification->verifier));
    keyring_done(&verification->keys);
}

bool verification_is_clean(const struct verification *verification)
{
    return count(verification, "faults") == 0 && count(verification, "sealed_records") > 0;
}

static const char *plural(int64_t number)
{
    return number == 1 ? "" : "s";
}

char *verification_verdict(const struct verification *verification)
{
    int64_t faults = count(verification, "faults"), doubts = count(verification, "unproven");
    int64_t chains = count(verification, "chains"), sealed = count(verification, "sealed_records");
    if (faults > 0)
        return string_format("NOT verified: %" PRId64 " fault%s.", faults, plural(faults));
    if (sealed == 0)
        return string_copy("NOT verified: the trail has no sealed record.");
    if (verification->keys.count == 0)
        return string_copy("NOT verified: no --key was given, so no seal was checked.");
    AUTO_FREE char *rest =
        doubts > 0 ? string_format("; %" PRId64 " finding%s unproven", doubts, plural(doubts))
                   : NULL;
    return string_format("Verified: %" PRId64 " sealed records in %" PRId64 " chain%s%s.", sealed,
                         chains, plural(chains), rest ? rest : "");
}

int verification_checkpoint(const struct verification *verification, struct buffer *text,
                            struct error *err)
{
    AUTO_JSON struct json *heads = verifier_checkpoint(verification->verifier, clock_unix_ms());
    if (!json_at(heads, "/chains/0"))
        return error_set(
            err, ERR_MALFORMED,
            "the trail has no good seal, so there is nothing to keep; check --key and --fleet");
    json_write(text, heads, JSON_COMPACT);
    buffer_add_char(text, '\n');
    return 0;
}
