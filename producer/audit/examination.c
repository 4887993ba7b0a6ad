#include "producer/audit/examination.h"

#include <fcntl.h>
#include <inttypes.h>

#include "producer/audit/source.h"
#include "shared/base/encoding.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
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

static int64_t count(const struct examination *examination, const char *key)
{
    return json_integer(json_get(examination->report, key), 0);
}

static void take(struct slice bytes, struct place place, void *verifier)
{
    verifier_add(verifier, bytes, place);
}

int examination_prepare(const struct settings *settings, struct examination *examination,
                        struct error *err)
{
    struct keyring *keys = &examination->keys;
    if (keyring_load(keys, settings_list(settings, SETTING_PUBLIC_KEY), err) < 0)
        return -1;
    if (examination->own_key)
        keyring_add(keys, examination->own_key);
    examination->verifier = verifier_new(keys->count > 0 ? keys : NULL);
    verifier_set_witness(examination->verifier, examination->witness, examination->context);

    const char *checkpoint = settings_text(settings, SETTING_CHECKPOINT);
    return checkpoint ? expect(examination->verifier, checkpoint, err) : 0;
}

int examination_run(const struct settings *settings, struct examination *examination,
                    struct error *err)
{
    if (examination_prepare(settings, examination, err) < 0)
        return -1;
    struct trail_reading reading = {
        settings,
        take,
        examination->verifier,
        ALL_TIME,
        .needed = examination->needed ? *examination->needed : ALL_TIME,
    };
    if (trail_read(&reading, err) < 0)
        return -1;
    examination->has_expired = reading.has_expired;
    examination->report = verifier_report(examination->verifier);
    if (examination->keys.count == 0)
        log_warning("no --key is given, so any seal passes, a forged one too");
    return 0;
}

void examination_done(struct examination *examination)
{
    json_free(TAKE(examination->report));
    verifier_free(TAKE(examination->verifier));
    keyring_done(&examination->keys);
}

bool examination_is_clean(const struct examination *examination)
{
    return count(examination, "faults") == 0 && count(examination, "sealed_records") > 0;
}

static const char *plural(int64_t number)
{
    return number == 1 ? "" : "s";
}

char *examination_verdict(const struct examination *examination)
{
    int64_t faults = count(examination, "faults"), doubts = count(examination, "unproven");
    int64_t chains = count(examination, "chains"), sealed = count(examination, "sealed_records");
    if (faults > 0)
        return string_format("NOT verified: %" PRId64 " fault%s.", faults, plural(faults));
    if (sealed == 0)
        return string_copy("NOT verified: the trail has no sealed record.");
    if (examination->keys.count == 0)
        return string_copy("NOT verified: no --key was given, so no seal was checked.");
    AUTO_FREE char *rest =
        doubts > 0 ? string_format("; %" PRId64 " finding%s unproven", doubts, plural(doubts))
                   : NULL;
    return string_format("Verified: %" PRId64 " sealed records in %" PRId64 " chain%s%s.", sealed,
                         chains, plural(chains), rest ? rest : "");
}
