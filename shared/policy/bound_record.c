#include "shared/policy/bound_record.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/number.h"
#include "shared/policy/when.h"
#include "shared/record/envelope.h"
#include "shared/record/submitted.h"
#include "shared/record/tick.h"

const struct json *bound_record_find_unmet(const struct bound_record *self, const struct json *when)
{
    return when_find_unmet(when, self->root);
}

static enum skip find_route(struct bound_record *self, const struct binding *binding)
{
    if (bound_record_find_unmet(self, binding->when))
        return SKIP_WHEN;
    for (size_t i = 0; i < binding->route_count && !self->route; i++)
        if (!bound_record_find_unmet(self, binding->routes[i].when))
            self->route = &binding->routes[i];
    return self->route ? SKIP_NONE : SKIP_NO_ROUTE;
}

/* Without its key a side effect could happen twice, so a record that lacks a part does not run. */
static int add_key_part(struct json *parts, const struct json *root, const char *pointer,
                        struct error *err)
{
    const struct json *found = json_at(root, pointer);
    const char *text = json_text(found);
    if (!text || text_is_blank(text))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record needs a string or a number at %.200s, which the topic's "
                         "policy takes for its idempotency key",
                         pointer);
    /* 17 and 17.0 are one order, whichever program wrote them. */
    int64_t integer;
    bool is_whole = !json_string(found) && number_to_integer(text, &integer);
    json_append(parts, json_string(found) ? json_copy(found)
                       : is_whole         ? json_new_string(text_of_integer(integer).text)
                                          : json_new_string(text));
    return 0;
}

/* Several parts are written as a JSON list, so that no two lists of parts give the same key. */
static char *join_key_parts(const struct json *parts)
{
    if (json_count(parts) == 1)
        return string_copy(json_string(json_first(parts)));
    AUTO_FREE char *list = json_print(parts, JSON_COMPACT);
    return strlen(list) <= REQUEST_ID_BYTES_MAX ? TAKE(list)
                                                : string_copy(digest_of(slice_of(list)).text);
}

static int read_key(struct bound_record *self, struct error *err)
{
    const struct json *key_from = self->route->key_from;
    if (!key_from)
        return 0;
    AUTO_JSON struct json *parts = json_new_array();
    if (json_string(key_from) && add_key_part(parts, self->root, json_string(key_from), err) < 0)
        return -1;
    JSON_FOR_EACH(pointer, key_from)
        if (add_key_part(parts, self->root, json_string(pointer), err) < 0)
            return -1;
    self->idempotency_key = join_key_parts(parts);
    return 0;
}

static const char *name_place(const char *pointer)
{
    return *pointer ? pointer : "its top";
}

static int read_elements(struct bound_record *self, const struct binding *binding,
                         const struct kafka_record *record, struct error *err)
{
    const char *pointer = self->route->for_each;
    const struct json *list = json_at(self->root, pointer);
    size_t count = json_count(list);
    const char *in_value = binding->has_envelope ? text_after(pointer, "/value") : pointer;
    bool is_omitted = false;
    if (!list && in_value &&
        format_omits_list(binding->format, binding->schemas, record, in_value, &is_omitted, err) <
            0)
        return -1;
    if (json_type(list) != JSON_ARRAY && !is_omitted)
        return error_set(err, ERR_INVALID_REQUEST,
                         "for_each needs an array, but the record has %s at %.200s",
                         json_type_name(json_type(list)), name_place(pointer));
    if (count > ELEMENTS_MAX)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record has %zu elements at %.200s, and the limit of for_each is %d; "
                         "send them in several records",
                         count, name_place(pointer), ELEMENTS_MAX);
    self->elements = memory_zeroed(count + 1, sizeof(const struct json *));
    JSON_FOR_EACH(element, list)
        self->elements[self->count++] = element;
    if (count == 0)
        self->skip = SKIP_EMPTY_LIST;
    return 0;
}

static int check_envelope_size(const struct kafka_record *record, struct error *err)
{
    size_t size = record->key.size;
    for (size_t i = 0; i < record->header_count; i++)
        size += strlen(record->headers[i].name) + record->headers[i].value.size;
    if (size <= ENCODED_BYTES_MAX)
        return 0;
    return error_set(err, ERR_INVALID_REQUEST,
                     "the record's key and headers have %zu bytes and the limit is %zu; send less",
                     size, ENCODED_BYTES_MAX);
}

static int decode(struct bound_record *self, const struct binding *binding,
                  const struct kafka_record *record, struct error *err)
{
    AUTO_JSON struct json *value = NULL;
    struct json *key = NULL;
    if (binding->has_envelope && check_envelope_size(record, err) < 0)
        return -1;
    if (format_decode(binding->format, binding->schemas, record, PART_VALUE, &value, err) < 0 ||
        (binding->has_envelope && binding->has_key_format &&
         format_decode(binding->key_format, binding->schemas, record, PART_KEY, &key, err) < 0))
        return -1;
    self->root = binding->has_envelope ? envelope_new(record, key, TAKE(value)) : TAKE(value);
    self->value = binding->has_envelope ? json_get(self->root, "value") : self->root;
    return 0;
}

size_t bound_record_list_schemas(const struct binding *binding, const struct kafka_record *record,
                                 struct schema_id ret_ids[PART_COUNT])
{
    size_t count = format_find_schema(binding->format, record, PART_VALUE, ret_ids);
    if (binding->has_envelope)
        count += format_find_schema(binding->key_format, record, PART_KEY, ret_ids + count);
    return count;
}

int bound_record_open(const struct binding *binding, const struct kafka_record *record,
                      struct bound_record *self, struct error *err)
{
    *self = (struct bound_record){ 0 };
    if (!record->value.data && !binding->has_envelope) {
        self->skip = SKIP_TOMBSTONE;
        return 0;
    }
    if (decode(self, binding, record, err) < 0)
        return -1;
    self->skip = find_route(self, binding);
    if (self->skip != SKIP_NONE)
        return 0;
    if (!self->route->for_each)
        self->count = 1;
    else if (read_elements(self, binding, record, err) < 0)
        return -1;
    return self->count > 0 ? read_key(self, err) : 0;
}

void bound_record_done(struct bound_record *self)
{
    json_free(self->root);
    free(self->idempotency_key);
    free(self->elements);
    *self = (struct bound_record){ 0 };
}

/* The rest of `pointer` if it leads to or through `place`, and else NULL. */
static const char *pointer_after(const char *pointer, const char *place)
{
    const char *rest = text_after(pointer, place);
    return rest && (*rest == '\0' || *rest == '/') ? rest : NULL;
}

static struct json *copy_replacing(const struct json *value, const struct json *old,
                                   const struct json *new)
{
    if (value == old || !json_first(value))
        return json_copy(value == old ? new : value);
    bool is_object = json_type(value) == JSON_OBJECT;
    struct json *copy = is_object ? json_new_object() : json_new_array();
    JSON_FOR_EACH(item, value)
        if (is_object)
            json_add(copy, json_key(item), copy_replacing(item, old, new));
        else
            json_append(copy, copy_replacing(item, old, new));
    return copy;
}

/* A copy of what one of the requests sees at `pointer`, or NULL. */
static struct json *copy_at(const struct bound_record *self, size_t index, const char *pointer)
{
    if (!self->elements)
        return json_copy(json_at(self->root, pointer));
    const char *list = self->route->for_each, *rest = pointer_after(pointer, list);
    if (rest)
        return json_copy(json_at(self->elements[index], rest));
    return copy_replacing(json_at(self->root, pointer), json_at(self->root, list),
                          self->elements[index]);
}

/* A label only describes a run, so none is a cause to reject the record. */
static void put_label(struct json *labels, const char *name, const struct json *found)
{
    if (!json_is_set(found)) {
        json_free(json_remove(labels, name));
        return;
    }
    AUTO_FREE char *text =
        json_string(found) ? string_copy(json_string(found)) : json_print(found, JSON_COMPACT);
    text[utf8_prefix(slice_of(text), LABEL_BYTES_MAX).size] = '\0';
    json_put_string(labels, name, text);
}

/* NULL if there are none. */
static struct json *make_labels(const struct bound_record *self, size_t index)
{
    AUTO_JSON struct json *labels = NULL;
    for (size_t i = 0; self->route && i < ARRAY_LENGTH(self->route->labels_from); i++) {
        JSON_FOR_EACH(pointer, self->route->labels_from[i]) {
            AUTO_JSON struct json *found = copy_at(self, index, json_string(pointer));
            labels = labels ? labels : json_new_object();
            put_label(labels, json_key(pointer), found);
        }
    }
    return TAKE(labels);
}

static struct request request_of_labels(struct json *labels)
{
    return (struct request){ .document = labels, .labels = labels };
}

void bound_record_label(const struct bound_record *self, struct request *request)
{
    const struct bound_record whole = { .root = self->root, .route = self->route };
    *request = request_of_labels(make_labels(&whole, 0));
}

static enum envelope_part find_envelope_part(const struct bound_record *self, const char *pointer)
{
    if (self->root == self->value)
        return ENVELOPE_NONE;
    if (text_equal(pointer, "/headers"))
        return ENVELOPE_HEADERS;
    return *pointer ? ENVELOPE_NONE : ENVELOPE_WHOLE;
}

char *element_name(const char *record_name, size_t index)
{
    AUTO_FREE char *name = string_format("%s:%zu", record_name, index);
    return strlen(name) <= REQUEST_ID_BYTES_MAX
               ? TAKE(name)
               : string_format("%s:%zu", digest_of(slice_of(record_name)).text, index);
}

int bound_record_request(const struct bound_record *self, size_t index, struct request *request,
                         struct error *err)
{
    const struct binding_route *route = self->route;
    const char *pointer = route->input_from ? route->input_from
                          : route->for_each ? route->for_each
                                            : "";
    AUTO_JSON struct json *input = copy_at(self, index, pointer);
    struct json *labels = make_labels(self, index);
    if (json_type(input) != JSON_OBJECT) {
        *request = request_of_labels(labels);
        return error_set(err, ERR_INVALID_REQUEST,
                         "the unit's input must be an object, but the record has %s at %.200s",
                         json_type_name(json_type(input)), name_place(pointer));
    }

    struct json *document = json_new_object();
    json_put_string(document, "unit", route->unit);
    json_add(document, "input", TAKE(input));
    if (labels)
        json_add(document, "labels", labels);
    if (self->idempotency_key) {
        AUTO_FREE char *key = self->elements ? element_name(self->idempotency_key, index)
                                             : string_copy(self->idempotency_key);
        json_put_string(document, "idempotency_key", key);
    }
    int status = request_adopt(document, request, err);
    request->input_part = find_envelope_part(self, pointer);
    request->delay_ms = route->delay_ms;
    request->is_element = self->elements != NULL;
    request->element_index = index;
    if (context_is_envelope(self->value))
        context_read_envelope(self->value, &request->context);
    return status;
}

int bound_record_read(const struct binding *binding, const struct kafka_record *record,
                      struct request *request, struct error *err)
{
    *request = (struct request){ 0 };
    if (record_is_tick(record))
        return request_decode(record->value, request, err) < 0 ? -1 : 1;
    if (record_is_submitted(record)) {
        request_decode(record->value, request, err);
        return error_set(err, ERR_INVALID_REQUEST,
                         "this is a request, but the topic %.249s is bound to %s; "
                         "give `runfleet submit` the workers' --config, or send the bare input",
                         record->topic, binding_name_units(binding).text);
    }
    DONE(bound_record_done) struct bound_record self;
    if (bound_record_open(binding, record, &self, err) < 0) {
        bound_record_label(&self, request);
        return -1;
    }
    if (self.count == 0)
        return 0;
    return bound_record_request(&self, 0, request, err) < 0 ? -1 : 1;
}
