/* A unit's output contract, as workers keep it in Redis beside the receipts. With it, a command can
 * check an operator's output without having the unit. No I/O happens here. */
#pragma once

#include "shared/store/keys.h"
#include "shared/unit/unit.h"

/* The caller frees it. */
char *output_contract_print(const struct unit *unit);
/* Sets the output side of `contracts`. Fails with ERR_MALFORMED. */
int output_contract_parse(struct slice text, struct contracts *contracts, struct error *err);
