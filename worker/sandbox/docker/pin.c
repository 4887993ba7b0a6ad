#include "worker/sandbox/docker/pin.h"

#include <stdio.h>

#include "shared/base/text.h"

/* A JSON object cannot be extended past its end, so its digest serves as a keyed one. */
static struct digest prove(const struct pin_subject *subject, const char *id)
{
    AUTO_JSON struct json *claim = json_new_object();
    json_put_string(claim, "secret", subject->secret->text);
    json_put_string(claim, "engine", subject->api->url);
    json_put_string(claim, "name", subject->name);
    json_put_string(claim, "id", id);
    return digest_of_json(claim);
}

void pin_give(const struct pin_subject *subject, const struct json *image, struct sandbox_end *end)
{
    const char *id = json_get_string(image, "Id");
    AUTO_JSON struct json *pin = json_new_object();
    json_put_string(pin, "id", id);
    json_put_string(pin, "proof", prove(subject, id).text);
    AUTO_FREE char *text = json_print(pin, JSON_COMPACT);
    snprintf(end->container, sizeof end->container, "%s", text);
}

int pin_find_image(const struct pin_subject *subject, const struct json *pin,
                   struct json **ret_image, struct error *err)
{
    const char *id = json_get_string(pin, "id");
    if (!id || !text_equal(json_get_string(pin, "proof"), prove(subject, id).text))
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the plan asks for an image that the name %s has never led to",
                         subject->name);
    AUTO_CALL struct call call = { .method = "GET" };
    int status = api_call(subject->api, &call, err, "/images/%s/json", id);
    if (status < 0 && call.status != HTTP_NOT_FOUND)
        return call.status ? error_wrap(err, ERR_IMAGE_UNAVAILABLE, "the image %s", id) : -1;
    if (status < 0 || !text_equal(json_get_string(call.answer, "Id"), id))
        return error_set(err, ERR_IMAGE_UNAVAILABLE,
                         "the unit was built in the image %s, which %s named then, and that has "
                         "just been removed; send the request again",
                         id, subject->name);
    *ret_image = TAKE(call.answer);
    return 0;
}
