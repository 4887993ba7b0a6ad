/* The digests that stand for a request. Receipts hold both, so what goes into them can never
 * change. */
#include "shared/record/request.h"

struct digest request_hash(const struct request *request)
{
    AUTO_JSON struct json *unit_id = json_new_string(request->unit_id);
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_printf(&text, "runfleet-request-v1\n%s\n", request_kind_names[request->kind]);
    /* The canonical form would round long numbers. */
    json_write(&text, request->unit_id ? unit_id : request->body, JSON_SPACED);
    buffer_add_char(&text, '\n');
    envelope_write_content(&text, request->input, request->input_part);
    buffer_add_char(&text, '\n');
    static const char *const optional[] = { "input_blob", "files", "workspace", "mounts",
                                            "secrets" };
    for (size_t i = 0; i < ARRAY_LENGTH(optional); i++) {
        if (!json_get(request->document, optional[i]))
            continue;
        buffer_printf(&text, "%s ", optional[i]);
        json_write(&text, json_get(request->document, optional[i]), JSON_SPACED);
        buffer_add_char(&text, '\n');
    }
    return digest_of(buffer_slice(&text));
}

struct digest request_operation_key(const char *tenant, const char *unit_id,
                                    const char *idempotency_key)
{
    const char *parts[] = { "runfleet-operation-v1", tenant, unit_id, idempotency_key };
    AUTO_JSON struct json *identity = json_new_array();
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        json_append(identity, json_new_string(parts[i]));
    return digest_of_json(identity);
}
