#include "shared/store/live.h"

#include <stdlib.h>

#include "shared/base/embed.h"
#include "shared/store/keys.h"

EMBED_TEXT(live_script, "shared/store/live.lua");

struct live_keys live_keys_new(const char *fleet, const char *tenant, const char *run_id)
{
    char *state = live_state_key(fleet, tenant, run_id);
    return (struct live_keys){
        .state = state,
        .output = live_output_key(state),
        .input = live_input_key(state),
        .ended = live_ended_key(fleet),
    };
}

void live_keys_done(struct live_keys *keys)
{
    free(TAKE(keys->state));
    free(TAKE(keys->output));
    free(TAKE(keys->input));
    free(TAKE(keys->ended));
}
