/* Makes an audit event smaller, for a topic that has refused it. No I/O happens here. */
#pragma once

#include "shared/base/buffer.h"

/* Takes the captured content out of an event's text, or else its labels. Every digest stays. Gives
 * "content" or "labels", or NULL if the event has neither. */
const char *trim_event(struct buffer *text);
