#include "worker/kafka/trim.h"

#include "shared/base/text.h"
#include "shared/format/json.h"

static bool is_listed(const struct json *list, const char *name)
{
    JSON_FOR_EACH(item, list)
        if (text_equal(json_string(item), name))
            return true;
    return false;
}

static bool drop_content(struct json *content)
{
    static const char *const parts[] = { "program", "input", "output", "stdout", "stderr" };
    struct json *incomplete = json_get(content, "incomplete");
    bool has_dropped = false;
    for (size_t i = 0; incomplete && i < ARRAY_LENGTH(parts); i++) {
        AUTO_JSON struct json *part = json_remove(content, parts[i]);
        if (part && !is_listed(incomplete, parts[i]))
            json_append(incomplete, json_new_string(parts[i]));
        has_dropped |= part != NULL;
    }
    return has_dropped;
}

static bool drop_policies(struct json *event)
{
    AUTO_JSON struct json *policies = json_remove(event, "policies");
    return policies != NULL;
}

static bool drop_labels(struct json *event)
{
    if (!json_first(json_get(event, "labels")))
        return false;
    json_put(event, "labels", json_new_object());
    return true;
}

const char *trim_event(struct buffer *text)
{
    AUTO_JSON struct json *event = NULL;
    if (json_parse_record(buffer_slice(text), &event, &(struct error){ 0 }) < 0)
        return NULL;
    const char *dropped = drop_content(json_get(event, "content")) ? "content"
                          : drop_labels(event)                     ? "labels"
                          : drop_policies(event)                   ? "policies"
                                                                   : NULL;
    if (dropped) {
        buffer_truncate(text, 0);
        json_write(text, event, JSON_COMPACT);
    }
    return dropped;
}
