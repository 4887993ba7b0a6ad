#include "shared/store/live.h"

#include <stdlib.h>

#include "shared/base/embed.h"
#include "shared/store/blob_store.h"

EMBED_TEXT(live_script, "shared/store/live.lua");

struct live_keys live_keys_new(const char *fleet, const char *tenant, const char *run_id)
{
    char *state = string_format("%s:live:%s:%s", fleet, blob_store_scope(tenant).text,
                                digest_of(slice_of(run_id)).text);
    return (struct live_keys){
        .state = state,
        .output = string_format("%s:output", state),
        .input = string_format("%s:input", state),
        .ended = string_format("%s:live:ended", fleet),
    };
}

void live_keys_done(struct live_keys *keys)
{
    free(TAKE(keys->state));
    free(TAKE(keys->output));
    free(TAKE(keys->input));
    free(TAKE(keys->ended));
}
