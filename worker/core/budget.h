/* Which records the window has room for, and whose turn it is to fetch.
 *
 * One budget bounds the bytes of all unfinished records. A topic's allowance is half of what the
 * other topics leave, so one whose records wait for hours stops no other. Half of an allowance goes
 * to whichever partitions come first. The rest is kept for those that hold little or nothing.
 *
 * Records that lack only a slot are stock, and more of them would only wait. So a topic's stock may
 * take a quarter of its allowance, which leaves room beside a backlog for records that wait for
 * something else.
 *
 * A partition whose record finds no room pauses, and joins a queue. In its turn it gets credit:
 * room that is set aside for its next few records. */
#pragma once

#include "worker/core/window.h"

/* For the window and librdkafka's queue together. Many slots raise it, so that all can be filled.
 */
#define BUDGET_BYTES_LEAST (64 * MIB)
#define BUDGET_BYTES_PER_SLOT (2 * MIB)

/* Whether the partition may be offered `record`. If not, it joins the queue. */
bool budget_admit(struct partition *partition, const struct kafka_record *record);
/* Ends a partition's turn, and puts it last in the queue, for records of about this size. */
void budget_enqueue(struct partition *partition, const struct kafka_record *like);
/* Gives credit to the partitions in the queue for which there is room now, in their order. */
void budget_serve(struct window *window, int64_t now_ms);
/* Call it about every second. Credit that has long gone unused, as when a broker is down, then no
 * longer counts as stock. */
void budget_expire(struct partition *partition, int64_t now_ms);
