/* A unit's output contract, as workers keep it in Redis beside the receipts. With it, a command can
 * check an operator's output without having the unit. No I/O happens here. */
#pragma once

#include "shared/unit/unit.h"

/* `described` is what unit_describe() gives, and a receipt holds. The caller frees the key. */
char *output_contract_key(const char *fleet, const struct json *described);

/* The caller frees it. */
char *output_contract_print(const struct unit *unit);
/* Sets the output side of `contracts`. Fails with ERR_MALFORMED. */
int output_contract_parse(struct slice text, struct contracts *contracts, struct error *err);
