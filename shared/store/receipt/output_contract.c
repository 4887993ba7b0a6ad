#include "shared/store/receipt/output_contract.h"

#include "shared/base/text.h"

#define OUTPUT_CONTRACT_SCHEMA "runfleet.contract/1"

char *output_contract_print(const struct unit *unit)
{
    AUTO_JSON struct json *document = json_new_object();
    json_put_string(document, "schema", OUTPUT_CONTRACT_SCHEMA);
    json_add(document, "output", json_copy(unit->contracts.documents[SIDE_OUTPUT]));
    return json_print(document, JSON_COMPACT);
}

int output_contract_parse(struct slice text, struct contracts *contracts, struct error *err)
{
    AUTO_JSON struct json *document = NULL;
    if (json_parse_record(text, &document, err) < 0 ||
        !text_equal(json_get_string(document, "schema"), OUTPUT_CONTRACT_SCHEMA) ||
        !json_get(document, "output"))
        return error_set(err, ERR_MALFORMED, "it is not a " OUTPUT_CONTRACT_SCHEMA);
    return contracts_set(contracts, SIDE_OUTPUT, json_get(document, "output"), err);
}
