/* Schemas exactly as their generators wrote them, each for a model of an order. */
#include "shared/format/schema.h"
#include "tests/support/test.h"

/* Pydantic 2.14.4: Order.model_json_schema() */
static const char pydantic[] =
    "{`$defs`:{`Card`:{`properties`:{`kind`:{`const`:`card`,`title`:`Kind`,`type`:`string`},"
    "`last4`:{`pattern`:`^\\\\d{4}$`,`title`:`Last4`,`type`:`string`}},`required`:[`kind`,"
    "`last4`],`title`:`Card`,`type`:`object`},`Order`:{`additionalProperties`:false,"
    "`properties`:{`id`:{`format`:`uuid`,`title`:`Id`,`type`:`string`},"
    "`pay`:{`discriminator`:{`mapping`:{`card`:`#/$defs/Card`,`wire`:`#/$defs/Wire`},"
    "`propertyName`:`kind`},`oneOf`:[{`$ref`:`#/$defs/Card`},{`$ref`:`#/$defs/Wire`}],"
    "`title`:`Pay`},`price`:{`anyOf`:[{`minimum`:0.0,`type`:`number`},{`type`:`string`}],"
    "`default`:0,`title`:`Price`},`tier`:{`$ref`:`#/$defs/Tier`,`default`:`free`,"
    "`deprecated`:true,`examples`:[`paid`]},`at`:{`default`:[0,0],`maxItems`:2,`minItems`:2,"
    "`prefixItems`:[{`type`:`integer`},{`type`:`number`}],`title`:`At`,`type`:`array`},"
    "`tags`:{`default`:[],`items`:{`type`:`string`},`title`:`Tags`,`type`:`array`,"
    "`uniqueItems`:true},`stock`:{`default`:{},"
    "`patternProperties`:{`^[a-z]+$`:{`exclusiveMinimum`:0,`type`:`integer`}},`title`:`Stock`,"
    "`type`:`object`},`key`:{`anyOf`:[{`format`:`password`,`type`:`string`,`writeOnly`:true},"
    "{`type`:`null`}],`default`:null,`title`:`Key`},"
    "`raw`:{`anyOf`:[{`contentMediaType`:`application/json`,`contentSchema`:{`type`:`integer`},"
    "`type`:`string`},{`type`:`null`}],`default`:null,`title`:`Raw`},`parts`:{`default`:[],"
    "`items`:{`$ref`:`#/$defs/Order`},`title`:`Parts`,`type`:`array`}},`required`:[`id`,`pay`],"
    "`title`:`Order`,`type`:`object`},`Tier`:{`enum`:[`free`,`paid`],`title`:`Tier`,"
    "`type`:`string`},`Wire`:{`properties`:{`kind`:{`const`:`wire`,`title`:`Kind`,"
    "`type`:`string`}},`required`:[`kind`],`title`:`Wire`,`type`:`object`}},"
    "`$ref`:`#/$defs/Order`}";

/* Zod 3, by zod-to-json-schema 3.25.2: zodToJsonSchema(Order, "Order") */
static const char zod_3[] =
    "{`$ref`:`#/definitions/Order`,`definitions`:{`Order`:{`type`:`object`,"
    "`properties`:{`email`:{`type`:`string`,`format`:`email`},`from`:{`type`:`string`,"
    "`minLength`:1,`description`:`A name`},`to`:{`$ref`:`#/definitions/Order/properties/from`,"
    "`description`:`A name`},`pay`:{`anyOf`:[{`type`:`object`,"
    "`properties`:{`kind`:{`type`:`string`,`const`:`card`}},`required`:[`kind`],"
    "`additionalProperties`:false},{`type`:`object`,`properties`:{`kind`:{`type`:`string`,"
    "`const`:`wire`}},`required`:[`kind`],`additionalProperties`:false}]},"
    "`price`:{`anyOf`:[{`type`:`number`,`exclusiveMinimum`:0,`multipleOf`:0.01},"
    "{`type`:`null`}]},`at`:{`type`:`array`,`minItems`:1,`items`:[{`type`:`integer`}],"
    "`additionalItems`:{`type`:`string`}},`stock`:{`type`:`object`,"
    "`additionalProperties`:{`type`:`number`},`propertyNames`:{`pattern`:`^[a-z]+$`}},"
    "`parts`:{`type`:`array`,`items`:{`$ref`:`#/definitions/Order`}}},`required`:[`email`],"
    "`additionalProperties`:false}},`$schema`:`http://json-schema.org/draft-07/schema#`}";

/* Zod 4.6.7: z.toJSONSchema(Order) */
static const char zod_4[] =
    "{`$schema`:`https://json-schema.org/draft/2020-12/schema`,`type`:`object`,"
    "`properties`:{`email`:{`type`:`string`,`format`:`email`,"
    "`pattern`:`^(?:[A-Za-z0-9_'+\\\\-]+\\\\.)*[A-Za-z0-9_'+\\\\-]*[A-Za-z0-9_+-]@(?:[A-Za-z0-9][A-"
    "Za-z0-9\\\\-]*\\\\.)+[A-Za-z]{2,"
    "}$`},`from`:{`type`:`string`,`minLength`:1,`description`:`A name`},`to`:{`type`:`string`,"
    "`minLength`:1,`description`:`A name`},`pay`:{`oneOf`:[{`type`:`object`,"
    "`properties`:{`kind`:{`type`:`string`,`const`:`card`}},`required`:[`kind`],"
    "`additionalProperties`:false},{`type`:`object`,`properties`:{`kind`:{`type`:`string`,"
    "`const`:`wire`}},`required`:[`kind`],`additionalProperties`:false}]},"
    "`price`:{`anyOf`:[{`type`:`number`,`exclusiveMinimum`:0,`multipleOf`:0.01},"
    "{`type`:`null`}]},`at`:{`type`:`array`,`prefixItems`:[{`type`:`integer`,"
    "`minimum`:-9007199254740991,`maximum`:9007199254740991}],`items`:{`type`:`string`},"
    "`minItems`:1},`stock`:{`type`:`object`,`propertyNames`:{`type`:`string`,"
    "`pattern`:`^[a-z]+$`},`additionalProperties`:{`type`:`number`}},`parts`:{`type`:`array`,"
    "`items`:{`$ref`:`#`}}},`required`:[`email`],`additionalProperties`:false}";

/* Zod 4.6.7: z.toJSONSchema(Order, { target: "draft-7" }) */
static const char zod_4_draft_7[] =
    "{`$schema`:`http://json-schema.org/draft-07/schema#`,`type`:`object`,"
    "`properties`:{`email`:{`type`:`string`,`format`:`email`,"
    "`pattern`:`^(?:[A-Za-z0-9_'+\\\\-]+\\\\.)*[A-Za-z0-9_'+\\\\-]*[A-Za-z0-9_+-]@(?:[A-Za-z0-9][A-"
    "Za-z0-9\\\\-]*\\\\.)+[A-Za-z]{2,"
    "}$`},`from`:{`type`:`string`,`minLength`:1,`description`:`A name`},`to`:{`type`:`string`,"
    "`minLength`:1,`description`:`A name`},`pay`:{`oneOf`:[{`type`:`object`,"
    "`properties`:{`kind`:{`type`:`string`,`const`:`card`}},`required`:[`kind`],"
    "`additionalProperties`:false},{`type`:`object`,`properties`:{`kind`:{`type`:`string`,"
    "`const`:`wire`}},`required`:[`kind`],`additionalProperties`:false}]},"
    "`price`:{`anyOf`:[{`type`:`number`,`exclusiveMinimum`:0,`multipleOf`:0.01},"
    "{`type`:`null`}]},`at`:{`type`:`array`,`items`:[{`type`:`integer`,"
    "`minimum`:-9007199254740991,`maximum`:9007199254740991}],"
    "`additionalItems`:{`type`:`string`},`minItems`:1},`stock`:{`type`:`object`,"
    "`propertyNames`:{`type`:`string`,`pattern`:`^[a-z]+$`},"
    "`additionalProperties`:{`type`:`number`}},`parts`:{`type`:`array`,`items`:{`$ref`:`#`}}},"
    "`required`:[`email`],`additionalProperties`:false}";

#define PYDANTIC_ORDER(rest) "{`id`:`x`,`pay`:{`kind`:`wire`}," rest "}"
#define ZOD_ORDER(rest) "{`email`:`a@example.com`," rest "}"

struct order {
    const char *value;
    const char *message; /* NULL if it passes. */
};

static void assert_verdict(const char *schema_text, const struct order *order)
{
    AUTO_JSON struct json *document = test_json(schema_text);
    AUTO_JSON struct json *value = test_json(order->value);
    AUTO(schema_free) struct schema *schema = NULL;
    struct error err;
    ASSERT_OK(schema_compile(document, &schema, &err));
    if (order->message)
        ASSERT_FAILS(schema_check(schema, value, &err), ERR_MALFORMED, order->message);
    else
        ASSERT_OK(schema_check(schema, value, &err));
}

static const struct order pydantic_orders[] = {
    { PYDANTIC_ORDER("`price`:1.5,`tier`:`paid`,`at`:[1,2.5],`stock`:{`a`:1},`key`:null"), NULL },
    { "{`id`:`x`,`pay`:{`kind`:`card`,`last4`:`12`}}", "at /pay/last4: \"12\" does not match" },
    { "{`id`:`x`,`pay`:{`kind`:`card`}}", "at /pay: the property \"last4\" is missing" },
    { PYDANTIC_ORDER("`price`:-1"), "at /price: -1 is below the minimum" },
    { PYDANTIC_ORDER("`tags`:[`a`,`a`]"), "(uniqueItems)" },
    { PYDANTIC_ORDER("`parts`:[" PYDANTIC_ORDER("`tier`:`gold`") "]"), "at /parts/0/tier" },
};

TEST_ROWS(a_schema_from_pydantic_works_as_it_is, pydantic_orders)
{
    assert_verdict(pydantic, row);
}

static const struct order zod_orders[] = {
    { ZOD_ORDER("`to`:`b`,`price`:19.99,`at`:[1,`a`],`stock`:{`a`:1},`pay`:{`kind`:`wire`}"),
      NULL },
    { ZOD_ORDER("`to`:``"), "(minLength)" },
    { ZOD_ORDER("`at`:[1,2]"), "at /at/1: 2 is not of type \"string\"" },
    { ZOD_ORDER("`stock`:{`A`:1}"), "at /stock/A: the property name does not match" },
    { ZOD_ORDER("`pay`:{`kind`:`wire`,`iban`:1}"), "at /pay/iban: 1 is not allowed here" },
    { ZOD_ORDER("`parts`:[" ZOD_ORDER("`price`:0.001") "]"), "at /parts/0/price" },
};

TEST_ROWS(a_schema_from_zod_works_as_it_is, zod_orders)
{
    assert_verdict(zod_3, row);
    assert_verdict(zod_4, row);
    assert_verdict(zod_4_draft_7, row);
}
