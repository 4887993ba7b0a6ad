#include "shared/store/keys.h"

#include <stdlib.h>

#include "tests/support/test.h"

/* From `printf acme | sha256sum`, and the same for "run" and "{}". */
#define SCOPE "822b33ad87c148a0a20a5ba7cd5ebcaa"
#define RUN "acba25512100f80b56fc3ccd14c65be55d94800cda77585c5f41a887e398f9be"
#define EMPTY_OBJECT "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"

static void assert_key(char *got, const char *want)
{
    ck_assert_str_eq(got, want);
    free(got);
}

TEST(every_key_has_the_name_under_which_it_is_stored)
{
    AUTO_JSON struct json *unit = json_new_object();
    const struct digest digest = { RUN };
    assert_key(receipt_key("f", "op"), "f:receipt:op");
    assert_key(epoch_key("f"), "f:epoch");
    assert_key(epoch_evictions_key("f"), "f:epoch:evictions");
    assert_key(bookmark_key("f"), "f:bookmark");
    assert_key(output_contract_key("f", unit), "f:contract:" EMPTY_OBJECT);
    assert_key(origin_key("f", "t"), "f:origin:t");
    assert_key(positions_key("f", "t"), "f:positions:t");
    assert_key(handover_key("f", "t", "3"), "f:legacy:t:3");
    assert_key(presence_index_key("f"), "f:live");
    assert_key(pulse_index_key("f"), "f:pulse");
    assert_key(waits_index_key("f"), "f:waits");
    assert_key(indexed_worker_key("f:pulse", "w"), "f:pulse:w");
    assert_key(blob_key("f", &digest), "f:blob:" RUN);
    assert_key(blob_partial_key("f:blob:d", "u"), "f:blob:d:partial:u");
    assert_key(blob_store_key("f", "index"), "f:stash:index");
    assert_key(blob_member(tenant_scope("acme"), "d"), SCOPE ":d");
    assert_key(artifact_member(tenant_scope("acme"), "a"), "artifact:" SCOPE ":a");
    assert_key(workspace_index_key("f"), "f:workspaces");
    assert_key(workspace_key("f", "acme", "w"), "f:workspace:" SCOPE ":w");
    assert_key(cache_index_key("f"), "f:cache:index");
    assert_key(cache_cleared_key("f"), "f:cache:cleared");
    assert_key(cache_entry_prefix("f"), "f:cache:entry:");
    assert_key(cache_entry_key("f", "k", "s"), "f:cache:entry:k:s");
    assert_key(live_state_key("f", "acme", "run"), "f:live:" SCOPE ":" RUN);
    assert_key(live_output_key("s"), "s:output");
    assert_key(live_input_key("s"), "s:input");
    assert_key(live_ended_key("f"), "f:live:ended");
}
