/* Base64, as RFC 4648 has it, through OpenSSL. Either form must be shorter than 2 GiB. */
#pragma once

#include "shared/base/buffer.h"

void base64_encode(struct buffer *out, struct slice bytes);
/* Also takes what tools make of it: line breaks, no padding, and the alphabet for URLs. */
bool base64_decode(struct buffer *out, const char *text);
