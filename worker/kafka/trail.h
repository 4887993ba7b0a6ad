/* Sends a worker's audit chain to Kafka. One sealed batch is under way at a time, and events that
 * come meanwhile form the next. So the busier the worker, the fewer signatures a run costs. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/format/json.h"
#include "worker/kafka/channel.h"
#include "worker/loop/loop.h"

struct trail;

/* Borrows the channels and the key. A batch of a few records goes through `prompt`, which must not
 * linger: a millisecond is most of such a batch's time. */
struct trail *trail_new(struct loop *loop, struct channel *bulk, struct channel *prompt,
                        const char *topic, const struct key *key);
/* Free the channels first. */
void trail_free(struct trail *trail);

/* These two are `note_queue` and `audit` of struct sink. */
void trail_note_queue(struct trail *trail, bool has_queue);
void trail_add(struct trail *trail, const struct json *event, struct task *done, bool is_urgent);
