/* URI references (RFC 3986) as text. The caller frees what these return. */
#pragma once

/* The URI that `reference` means at `base`, without its fragment. `base` has no fragment. */
char *uri_resolve(const char *base, const char *reference);

/* What follows the "#", or "", with percent escapes decoded. U+0000 is spelled as in json.h. */
char *uri_fragment(const char *reference);
